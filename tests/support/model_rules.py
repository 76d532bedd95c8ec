"""What each real API refuses, and how it words an error."""

import json
import re

from tests.support.model_streams import signature

NAME = r"[a-zA-Z0-9_-]{1,64}"


class Refusal(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refusal(message)


def only(mapping, keys):
    for key in mapping:
        require(key in keys.split(), f"Extra inputs are not permitted: '{key}'")


def is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def check(body, dialect):
    require(body.get("stream") is True, "This server only streams")
    require(body.get("tools") != [], "'tools' must not be empty")
    names = [tool.get("function", tool)["name"] for tool in body.get("tools", [])]
    require(all(re.fullmatch(NAME, name) for name in names), f"Tool names must match {NAME}")
    require(len(set(names)) == len(names), "Tool names must be unique")
    {"anthropic": check_anthropic, "responses": check_responses}.get(dialect, check_chat)(body, dialect)


class Pairing:
    """Every call has an id of its own and exactly one result, before anything else is said."""

    def __init__(self, id_pattern, id_rule):
        self.id_pattern, self.id_rule = id_pattern, id_rule
        self.seen, self.open = set(), set()

    def call(self, id, name, arguments):
        require(re.fullmatch(self.id_pattern, id), f"Tool call id was {id} but {self.id_rule}.")
        require(id not in self.seen, f"Duplicate tool call id {id}")
        require(re.fullmatch(NAME, name), f"Function name was {name} but must match {NAME}")
        require(is_object(arguments), "Tool call arguments must be a JSON object")
        self.seen.add(id)
        self.open.add(id)

    def result(self, id):
        require(id in self.open, f"Unexpected tool call id {id} in tool results")
        self.open.remove(id)

    def settled(self):
        require(not self.open, f"Not the same number of function calls and responses: {sorted(self.open)}")


MISTRAL_FOLLOWERS = {
    None: "system user",
    "system": "user",
    "user": "assistant",
    "assistant": "user tool",
    "tool": "tool assistant",
}


def check_chat(body, dialect):
    mistral = dialect == "mistral"
    keys = "model messages tools tool_choice temperature top_p max_tokens stream reasoning_effort prompt_cache_key"
    only(body, keys if mistral else f"{keys} stream_options max_completion_tokens")
    if mistral:
        pairing = Pairing("[a-zA-Z0-9]{9}", "must be a-z, A-Z, 0-9, with a length of 9")
    else:
        pairing = Pairing(".{1,40}", "must have at most 40 characters")
    previous = None
    for message in body["messages"]:
        role, content = message["role"], message.get("content")
        kinds = {part["type"] for part in content} if isinstance(content, list) else set()
        allowed = {"user": {"image_url"}, "assistant": set() if dialect == "openai" else {"thinking"}}.get(role, set())
        require(kinds <= allowed | {"text"}, f"Invalid content part for role '{role}': {sorted(kinds)}")
        if mistral:
            require(role in MISTRAL_FOLLOWERS[previous].split(), f"Unexpected role '{role}' after role '{previous}'")
        previous = role
        if role == "tool":
            only(message, "role content tool_call_id name")
            pairing.result(message["tool_call_id"])
            continue
        pairing.settled()
        if role == "assistant":
            only(message, "role content tool_calls" + " reasoning_content" * (dialect == "openai"))
            require(content or message.get("tool_calls"), "Assistant message must have either content or tool_calls")
            require(message.get("tool_calls") != [], "'tool_calls' must not be empty")
            for call in message.get("tool_calls", []):
                pairing.call(call["id"], call["function"]["name"], call["function"]["arguments"])
        else:
            only(message, "role content")
            require(content, f"A {role} message must have content")
    pairing.settled()
    require(previous in ("user", "tool"), f"Expected last role User or Tool for serving but got {previous}")


def check_anthropic(body, dialect):
    keys = "model anthropic_version system messages tools max_tokens stream thinking output_config cache_control"
    only(body, keys)
    require(body.get("max_tokens", 0) > 0, "max_tokens: Field required")
    thinking = body.get("thinking", {})
    require(1024 <= thinking.get("budget_tokens", 1024) < max(body["max_tokens"], 1025), "Invalid budget_tokens")
    messages, pairing = body["messages"], Pairing("[a-zA-Z0-9_-]+", "should match pattern '^[a-zA-Z0-9_-]+$'")
    require(len(messages) % 2 == 1, "The conversation must end with a user message")
    every_block = [*body.get("system", []), *body.get("tools", [])]
    for number, message in enumerate(messages):
        require(message["role"] == ("user", "assistant")[number % 2], "Roles must alternate, starting with user")
        require(message["content"], "All messages must have non-empty content")
        every_block += message["content"]
        for block in message["content"]:
            if block["type"] == "tool_result":
                pairing.result(block["tool_use_id"])
                require(block.get("content") or not block.get("is_error"), "content cannot be empty if is_error")
                every_block += block["content"] if isinstance(block.get("content"), list) else []
            elif message["role"] == "user":
                pairing.settled()
            elif block["type"] == "tool_use":
                pairing.call(block["id"], block["name"], json.dumps(block["input"]))
            elif block["type"] == "thinking":
                require(block["signature"] == signature(block["thinking"]), "Invalid `signature` in `thinking` block")
        if message["role"] == "user":
            pairing.settled()
    texts = [block["text"] for block in every_block if block.get("type") == "text"]
    require(all(text.strip() for text in texts), "Text content blocks must contain non-whitespace text")
    marks = sum("cache_control" in block for block in [body, *every_block])
    require(marks <= 4, "A maximum of 4 blocks with cache_control may be provided")


def check_responses(body, dialect):
    keys = "model instructions input tools stream store include reasoning max_output_tokens temperature top_p"
    only(body, f"{keys} prompt_cache_key")
    items, pairing = body["input"], Pairing(".{1,64}", "must have at most 64 characters")
    require(items, "'input' must not be empty")
    for item, following in zip(items, [*items[1:], {}], strict=True):
        match item.get("type", "message"):
            case "function_call":
                pairing.call(item["call_id"], item["name"], item["arguments"])
            case "function_call_output":
                pairing.result(item["call_id"])
            case "reasoning":
                summary = "".join(part["text"] for part in item["summary"])
                require(item.get("encrypted_content") == signature(summary), "The encrypted content is not valid")
                follows = following.get("role") == "assistant" or following.get("type") == "function_call"
                require(follows, "Item of type 'reasoning' was provided without its required following item")
            case _:
                pairing.settled()
                allowed = {"output_text"} if item["role"] == "assistant" else {"input_text", "input_image"}
                parts = item["content"] if isinstance(item["content"], list) else []
                require({part["type"] for part in parts} <= allowed, f"Invalid content for role '{item['role']}'")
    pairing.settled()


def error_body(dialect, message, code=None):
    if dialect == "anthropic":
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": code}
    return {"object": "error"} | error if dialect == "mistral" else {"error": error}


def overflow_body(dialect, tokens, window):
    message = {
        "mistral": f"Prompt contains {tokens} tokens and 0 draft tokens, "
        f"too large for model with {window} maximum context length",
        "anthropic": f"prompt is too long: {tokens} tokens > {window} maximum",
        "responses": "Your input exceeds the context window of this model. Please adjust your input and try again.",
    }.get(dialect, f"This model's maximum context length is {window} tokens. However, you requested {tokens} tokens.")
    return error_body(dialect, message, None if dialect == "mistral" else "context_length_exceeded")
