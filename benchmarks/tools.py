"""What the tools add to the work beneath them. Run: python benchmarks/tools.py"""

import asyncio
import os
import statistics
import subprocess
import sysconfig
import tempfile
import time
import tracemalloc
from pathlib import Path

from vibe.core.config.settings import load_settings
from vibe.core.host import Host
from vibe.core.needs import Access
from vibe.core.redaction import Redactor
from vibe.core.sandbox.sandbox import Sandbox
from vibe.core.tools.base import Invocation
from vibe.core.tools.builtin import Builtins
from vibe.core.tools.ripgrep import ripgrep_program
from vibe.core.workspace.workspace import Workspace
from vibe.protocol.objects import AgentConfig


async def refuse(need):
    return False


async def compare(title, ours, bare, rounds, clock=time.perf_counter):
    spent = {ours: [], bare: []}
    for _ in range(rounds):
        for work, times in spent.items():
            await asyncio.sleep(0.05)
            started = clock()
            await work()
            times.append((clock() - started) * 1000)
    with_tool, without = map(statistics.median, spent.values())
    print(f"{title}: {with_tool:.2f} ms against {without:.2f} ms, a ratio of {with_tool / without:.2f}")


async def peak(title, work):
    tracemalloc.start()
    await work
    print(f"{title}: at most {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB allocated")
    tracemalloc.stop()


async def main(folder: Path) -> None:
    work = folder / "work"
    work.mkdir()
    source = [path.read_bytes() for path in Path(sysconfig.get_path("stdlib")).glob("*.py")]
    for number, text in enumerate(source * 10):
        (work / f"{number}.py").write_bytes(text)
    settings = load_settings(AgentConfig(cwd=str(work)), {"HOME": str(folder), "PATH": os.defpath})
    workspace = Workspace(settings)
    sandbox = Sandbox(settings, workspace, refuse, print)
    builtins = Builtins(
        settings, Host(settings, workspace, sandbox, Redactor(settings)), ask=None, wake=print, todos=[]
    )
    tools = {tool.name: tool for tool in builtins.tools}

    async def use(name, **given):
        return await tools[name].run(tools[name].parse(given), Invocation("call", Access(), lambda _: None, refuse))

    async def bare_command():
        process = await sandbox.shell("seq 20", access=Access(), merge_stderr=True)
        await process.stdout.read()
        await process.wait()

    async def bare_search():
        subprocess.run([ripgrep_program(workspace), "--no-config", r"needle\d+", work], check=False)

    await compare("bash, own CPU", lambda: use("bash", command="seq 20"), bare_command, 60, time.process_time)
    await compare(f"grep in {len(source) * 10} files", lambda: use("grep", pattern=r"needle\d+"), bare_search, 10)
    await peak("200 MB of output", use("bash", command="yes 123456789 | head -c 200000000"))
    (work / "large").write_bytes((b"x" * 99 + b"\n") * 500_000 + b"last\n")
    await peak("reading the end of a 50 MB file", use("read_file", path="large", offset=500_000))
    await peak("editing it", use("edit", path="large", old_string="last", new_string="end"))
    (work / "long").write_text("".join(f"line {n}\n" for n in range(20_000)))
    started = time.process_time()
    await use("write_file", path="long", content="".join(f"line {n}{'!' * (n % 2)}\n" for n in range(20_000)))
    print(f"rewriting every other line of 20,000: {time.process_time() - started:.2f} s of CPU")
    await builtins.close()
    await sandbox.close()
    await workspace.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch).resolve()))
