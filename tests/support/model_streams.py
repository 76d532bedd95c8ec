"""An answer as the events of each API. A `PIECE` follows every event that carries a part of the answer."""

import json

PIECE = object()


def signature(reasoning):
    return f"signed:{reasoning.encode().hex()[:40]}:{len(reasoning)}"


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def chat(answer, dialect):
    head = {"id": "reply", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}

    def event(finish=None, **delta):
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield event(role="assistant", content="")
    for part in halves(answer.reasoning) if answer.reasoning else ():
        thinking = [{"type": "thinking", "thinking": [{"type": "text", "text": part}]}]
        yield event(reasoning_content=part) if dialect == "openai" else event(content=thinking)
        yield PIECE
    for piece in answer.pieces:
        yield event(content=piece)
        yield PIECE
    for index, call in enumerate(answer.calls):
        first, *rest = [call.arguments] if dialect == "mistral" else halves(call.arguments)
        function = {"name": call.name, "arguments": first}
        yield event(tool_calls=[{"index": index, "id": call.id, "type": "function", "function": function}])
        yield PIECE
        for part in rest:
            yield event(tool_calls=[{"index": index, "function": {"arguments": part}}])
            yield PIECE
    read, written, cached, stored = (*answer.usage, 0)[:4]
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    usage["prompt_tokens_details"] = {"cached_tokens": cached, "cache_write_tokens": stored}
    stop = "tool_calls" if answer.calls else "stop"
    last = event({"stop": stop, "length": "length", "refusal": "content_filter"}[answer.finish])
    if dialect == "mistral":
        yield last | {"usage": usage}
    else:
        yield last
        yield head | {"choices": [], "usage": usage}
    yield "[DONE]"


def anthropic(answer, dialect):
    read, written, cached, stored = (*answer.usage, 0)[:4]
    usage = {"input_tokens": read - cached - stored, "output_tokens": 1}
    usage |= {"cache_read_input_tokens": cached, "cache_creation_input_tokens": stored}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    yield {"type": "message_start", "message": message | {"stop_reason": None, "stop_sequence": None, "usage": usage}}
    yield {"type": "ping"}
    blocks = []
    if answer.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": part} for part in halves(answer.reasoning)]
        deltas.append({"type": "signature_delta", "signature": signature(answer.reasoning)})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if answer.pieces:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": text} for text in answer.pieces]))
    for call in answer.calls:
        parts = [""] if call.arguments == "{}" else halves(call.arguments)
        deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
        blocks.append(({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, deltas))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield PIECE
        yield {"type": "content_block_stop", "index": index}
    stop = "tool_use" if answer.calls else "end_turn"
    reason = {"stop": stop, "length": "max_tokens", "refusal": "refusal"}[answer.finish]
    delta = {"stop_reason": reason, "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": written}}
    yield {"type": "message_stop"}


def responses(answer, dialect):
    for number, event in enumerate(_responses(answer)):
        yield event if event is PIECE else event | {"sequence_number": number}


def _responses(answer):
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "scripted", "output": []}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "status": "in_progress"}
    yield {"type": "response.created", "response": response}
    items = []

    def stream(empty, whole, kind, parts, opening=None, **where):
        place = {"output_index": len(items)}
        yield {"type": "response.output_item.added", "item": empty} | place
        if opening:
            yield opening | place | where | {"item_id": empty["id"]}
        for part in parts:
            yield {"type": f"response.{kind}.delta", "item_id": empty["id"], "delta": part} | place | where
            yield PIECE
        items.append(empty | whole)
        yield {"type": "response.output_item.done", "item": items[-1]} | place

    if answer.reasoning:
        part = {"type": "summary_text", "text": ""}
        whole = {"summary": [part | {"text": answer.reasoning}], "encrypted_content": signature(answer.reasoning)}
        empty = {"type": "reasoning", "id": "rs_1", "summary": []}
        opening = {"type": "response.reasoning_summary_part.added", "part": part}
        yield from stream(empty, whole, "reasoning_summary_text", halves(answer.reasoning), opening, summary_index=0)
    if answer.pieces:
        part = {"type": "output_text", "text": "", "annotations": []}
        empty = {"type": "message", "id": "msg_1", "role": "assistant", "status": "in_progress", "content": []}
        whole = {"status": "completed", "content": [part | {"text": "".join(answer.pieces)}]}
        opening = {"type": "response.content_part.added", "part": part}
        yield from stream(empty, whole, "output_text", answer.pieces, opening, content_index=0, logprobs=[])
    for call in answer.calls:
        empty = {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id, "name": call.name, "arguments": ""}
        yield from stream(empty, {"arguments": call.arguments}, "function_call_arguments", halves(call.arguments))
    read, written, cached, stored = (*answer.usage, 0)[:4]
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    usage["input_tokens_details"] = {"cached_tokens": cached, "cache_write_tokens": stored}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    status = "completed" if answer.finish == "stop" else "incomplete"
    response = response | {"status": status, "output": items, "usage": usage}
    if status == "incomplete":
        reason = "max_output_tokens" if answer.finish == "length" else "content_filter"
        response["incomplete_details"] = {"reason": reason}
    yield {"type": f"response.{status}", "response": response}


STREAMS = {"openai": chat, "mistral": chat, "reasoning": chat, "anthropic": anthropic, "responses": responses}


def as_bytes(event):
    if isinstance(event, bytes):
        return event
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


def ping(dialect):
    return {"type": "ping"} if dialect == "anthropic" else b": ping\n\n"
