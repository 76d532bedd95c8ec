"""Every mode has ceilings, and a model that goes in circles is stopped."""

from tests.support.model import bash, call


def test_the_configured_ceiling_stops_a_headless_run(vibe, model, configure):
    configure(tables="[limits]\nmax_steps = 3")
    model.default = lambda request: call("todo", action="write", todos=[{"content": str(len(model.requests))}])
    assert "Stopped: turn_limit" in vibe("-p", "go", status=3).stderr and len(model.requests) == 3


async def test_a_person_is_asked_whether_to_go_on(session, model, configure):
    configure(tables="[limits]\nmax_steps = 2")
    model.default = lambda request: call("read_file", path=f"file{len(model.requests)}")
    talk = await session()
    talk.will_answer("approve", "deny")
    assert (await talk.say()).limit == "turn_limit"
    assert len(model.requests) == 4 and len(talk.questions) == 2
    await talk.say("each turn has its own allowance")
    assert len(model.requests) == 6


def test_one_call_with_one_result_is_warned_then_stopped(vibe, model):
    model.play(*[bash("echo same")] * 20)
    assert "Stopped: repeat_limit" in vibe("-p", "go", "--yolo", status=3).stderr
    assert len(model.requests) < 20 and "same call" in model.requests[-1].text


def test_the_same_test_after_different_edits_is_left_alone(vibe, model):
    for number in range(20):
        model.play(call("write_file", path="a.txt", content=str(number)), bash("echo failed"))
    vibe("-p", "go", "--yolo")
    assert len(model.requests) == 41 and "same call" not in model.requests[-1].text
