"""What 150 MCP tools cost, as ratios within one run: `python -m benchmarks.mcp_tools`.

Once they are cached, they may add 20% at most to a run of one reply.
"""

import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

import tomlkit

from tests.support.model import ScriptedModel, call

TOOLS, RUNS, CALLS = 150, 25, 30


def tool(number: int) -> dict[str, object]:
    fields = {f"field{index}": {"type": "string", "description": "What this field means. " * 3} for index in range(6)}
    schema = {"type": "object", "properties": fields}
    return {"name": f"action_{number}", "description": "What this tool does. " * 15, "inputSchema": schema}


def make_home(home: Path, model: ScriptedModel, with_server: bool) -> None:
    for name in (".vibe", "work", "server"):
        (home / name).mkdir(parents=True)
    script = shutil.copy(Path(__file__).parents[1] / "tests/mcp/peer.py", home / "server")
    (home / "server/peer.json").write_text(json.dumps({"tools": list(map(tool, range(TOOLS))), "page": 50}))
    server = {"name": "big", "transport": "stdio", "command": [sys.executable, "-S", script]}
    (home / ".vibe/config.toml").write_text(model.config() + tomlkit.dumps({"mcp_servers": [server]}) * with_server)


def run_vibe(home: Path) -> tuple[float, float]:
    """Wall and CPU seconds."""
    command = [Path(sys.executable).with_name("vibe"), "-p", "go", "--auto-approve"]
    environ = {"HOME": str(home), "PATH": "/usr/local/bin:/usr/bin:/bin"}
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, cwd=home / "work", env=environ, input=b"", capture_output=True, check=True)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel() as model:
        bare, loaded = Path(scratch, "bare"), Path(scratch, "loaded")
        make_home(bare, model, False)
        make_home(loaded, model, True)
        run_vibe(bare)
        first_wall, _ = run_vibe(loaded)
        sizes = [len(request.body) for request in model.requests]
        pairs = [(*run_vibe(bare), *run_vibe(loaded)) for _ in range(RUNS)]
        bare_wall, bare_cpu, wall, cpu = map(median, zip(*pairs, strict=True))

        model.play(*(call("call_tool", name="big_action_7", arguments={"n": number}) for number in range(CALLS)))
        run_vibe(loaded)
        steps = model.requests[-CALLS:]
        assert all("action_7 got" in result for result in steps[-1].results)
        step = median(after.arrived - before.answered for before, after in pairwise(steps))

    listed = len(json.dumps(list(map(tool, range(TOOLS)))))
    print(f"one reply, no server:  {bare_wall * 1000:.0f} ms, {bare_cpu * 1000:.0f} ms of CPU")
    print(f"{TOOLS} tools, cached:     {wall / bare_wall:.2f}x the time, {cpu / bare_cpu:.2f}x the CPU")
    print(f"{TOOLS} tools, first time: {first_wall / bare_wall:.1f}x the time")
    print(f"request:               {sizes[1] - sizes[0]:,} bytes more, where their definitions have {listed:,}")
    print(f"a call's step:         {step * 1000:.1f} ms")
    return int(cpu / bare_cpu > 1.2)


if __name__ == "__main__":
    sys.exit(main())
