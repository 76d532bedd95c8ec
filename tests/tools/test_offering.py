"""Which tools are offered, what they cost, and the two that only talk."""

import json

from vibe.protocol.callbacks import Answer, Answers, UserInput


def test_a_headless_run_is_offered_no_question_and_no_unconfigured_search(vibe, model):
    vibe("-p", "go")
    offered = set(model.requests[0].tool_names)
    assert offered >= {"bash", "read_file", "write_file", "edit", "grep", "todo", "job", "web_fetch"}
    assert not offered & {"ask_user_question", "web_search"}


async def test_with_every_tool_offered_the_first_request_is_small(session, model, configure):
    configure(tables=f'[web_search]\nprovider = "searxng"\nurl = "{model.url}"')
    await (await session()).say()
    request = model.requests[0]
    assert {"ask_user_question", "web_search"} <= set(request.tool_names)
    assert len(request.body) < 8000
    assert "$ref" not in json.dumps(request.tools)


async def test_a_todo_write_replaces_the_list_and_a_bad_one_leaves_it(tools):
    await tools.todo(action="write", todos=[{"id": "x", "content": "old"}])
    await tools.todo(action="write", todos=[{"id": 1, "content": "a", "status": "completed"}, {"content": "b"}])
    assert (await tools.todo(action="write", todos=[{"id": "1", "content": "c"}] * 2)).status == "failed"
    assert (await tools.todo(action="write")).status == "failed"
    assert (await tools.todo(action="read")).output_text == "1. [completed] a\n2. [pending] b\n1 of 2 left to do."


async def test_a_question_takes_either_spelling_and_brings_back_the_answer(tools):
    driver = await tools.open()
    driver.will_answer(UserInput(Answers([Answer("Which?", "B")])), UserInput(Answers(cancelled=True)))
    question = {"question": "Which?", "options": [{"label": "A"}, {"label": "B"}]}
    answered = await tools.ask_user_question(questions=[question | {"multi_select": True}], footer_note="n")
    skipped = await tools.ask_user_question(questions=[question | {"multiSelect": True}], footerNote="n")
    assert (answered.output_text, skipped.output_text) == ("Which?\nAnswer: B", "The user did not answer.")
    first, second = (asked.request for asked in driver.questions)
    assert first == second
    assert (first.questions[0].multi_select, first.footer_note) == (True, "n")
