"""Every question as a permission request, or as a form where the model asks and the editor has forms."""

from collections.abc import Sequence
from typing import Any

from acp import schema

from vibe.acp import calls
from vibe.acp.content import literal
from vibe.acp.updates import Updates
from vibe.protocol import callbacks
from vibe.protocol.callbacks import Answer, Answers, Approval, ApprovalRequest, Decision, Questions, UserInput
from vibe.protocol.entries import Callback, Effect
from vibe.protocol.terminal import visible
from vibe.protocol.wire import new_id

Options = dict[str, tuple[str, schema.PermissionOptionKind]]

KEPT = {
    "approve_for_session": "in this conversation",
    "approve_for_project": "always in this project",
    "approve_permanently": "always and everywhere",
}


async def choose(
    updates: Updates, options: Options, content: Sequence[Any], call_id: str | None = None, **fields: Any
) -> str | None:
    """The chosen key, or None. A question about no call that the editor knows is shown as a call of its own."""
    chosen, own = None, call_id not in updates.unfinished
    fields |= {"tool_call_id": new_id("question") if own else call_id, "content": list(content)}
    if own:
        updates.send(schema.ToolCallStart(**fields, status="pending"))
    try:
        await updates.flush()
        offered = [
            schema.PermissionOption(option_id=key, name=name, kind=kind) for key, (name, kind) in options.items()
        ]
        reply = await updates.editor.rpc.request_permission(
            updates.session_id, schema.ToolCallUpdate(**fields), offered
        )
        if isinstance(reply.outcome, schema.AllowedOutcome) and reply.outcome.option_id in options:
            chosen = reply.outcome.option_id
        return chosen
    finally:
        if own:
            allowed = chosen and options[chosen][1].startswith("allow")
            status: schema.ToolCallStatus = "completed" if allowed else "failed"
            updates.send(schema.ToolCallProgress(tool_call_id=fields["tool_call_id"], status=status))


async def answer(updates: Updates, callback: Callback) -> callbacks.CallbackOutput:
    call = updates.unfinished.get(callback.related_entry_id or "")
    detail = call.detail if isinstance(call, Effect) else None
    # A subagent's question is about a call of its own, and not the one that started it.
    call_id = callback.related_entry_id if detail and detail.kind != "subagent" else None
    if isinstance(callback.detail, ApprovalRequest):
        return Approval(await _decide(updates, callback.detail, call_id))
    asked = callback.detail.request
    if updates.editor.shows_forms and not (detail and detail.tool_name == "exit_plan_mode"):
        answers = await _fill_in(updates, asked)
    else:
        answers = await _pick(updates, asked, call_id)
    return UserInput(Answers(answers) if any(one.answer for one in answers) else Answers(cancelled=True))


async def _decide(updates: Updates, request: ApprovalRequest, call_id: str | None) -> Decision:
    subject = visible(", ".join(dict.fromkeys(need.label for need in request.required_permissions))) or "this"
    options: Options = {"approve": ("Allow once", "allow_once")}
    options |= {key: (f"Allow {subject} {KEPT[key]}", "allow_always") for key in request.choices if key in KEPT}
    folders = sorted({need.path_scope_root for need in request.required_permissions if need.path_scope_root})
    if folders and "directory_recursive" in request.path_scope_choices and "approve_for_session" in options:
        options["folder"] = (f"Allow all of {visible(', '.join(folders))} in this conversation", "allow_always")
    options["deny"] = ("Deny", "reject_once")
    content = [calls.paragraph(literal(request.reason))]
    fields: dict[str, Any] = {"title": visible(request.reason), "kind": "other"}
    if request.effect:
        content += calls.proposed(request.effect, request.diff, updates.cwd)
        fields = calls.described(request.effect, updates.cwd)
    chosen: Any = await choose(updates, options, content, call_id, **fields) or "cancel_turn"
    return Decision("approve_for_session", "directory_recursive") if chosen == "folder" else Decision(chosen)


async def _pick(updates: Updates, asked: Questions, call_id: str | None) -> list[Answer]:
    answers = []
    for question in asked.questions:
        options: Options = {str(place): (one.label, "allow_once") for place, one in enumerate(question.options)}
        options["skip"] = ("None of these", "reject_once")
        meanings = [f"- {one.label}: {one.description}" for one in question.options if one.description]
        text = "\n\n".join(filter(None, [asked.footer_note, question.question, "\n".join(meanings)]))
        content = [calls.paragraph(text if call_id else literal(text))]  # Only the model's own words are Markdown.
        chosen = await choose(updates, options, content, call_id, title=question.header or "A question")
        if chosen is None:
            return []
        answers.append(Answer(question.question, "" if chosen == "skip" else options[chosen][0]))
    return answers


async def _fill_in(updates: Updates, asked: Questions) -> list[Answer]:
    fields: dict[str, Any] = {}
    for place, question in enumerate(asked.questions):
        choices = [{"const": one.label, "title": one.label, "description": one.description} for one in question.options]
        kind = {"type": "array", "items": {"anyOf": choices}} if question.multi_select else {"oneOf": choices}
        if choices:
            fields[f"choice{place}"] = {"type": "string", "title": question.question, **kind}
        if not question.hide_other:
            fields[f"other{place}"] = {"type": "string", "title": "Or in your words" if choices else question.question}
    form = schema.ElicitationSchema(type="object", properties=fields)
    mode = schema.ElicitationFormSessionMode(session_id=updates.session_id, requested_schema=form)
    await updates.flush()
    reply = await updates.editor.rpc.create_elicitation(asked.footer_note or "The agent asks", mode)
    given = (reply.content or {}) if isinstance(reply, schema.AcceptElicitationResponse) else {}
    answers = []
    for place, question in enumerate(asked.questions):
        picked, other = given.get(f"choice{place}"), given.get(f"other{place}")
        parts = [str(part) for part in (*(picked if isinstance(picked, list) else [picked]), other) if part]
        answers.append(Answer(question.question, ", ".join(parts), is_other=bool(other)))
    return answers
