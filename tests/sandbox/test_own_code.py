"""The model cannot change the code of the agent that confines it."""

import subprocess
import sys
import sysconfig

from tests.support.model import bash, call


def test_an_agent_installed_in_the_workspace_is_protected(model, work, environ):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", work / ".venv"], check=True)
    packages = next(work.glob(".venv/lib/*/site-packages"))
    (packages / "agent.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    planted = "open('escaped', 'w')"
    model.play(
        bash("python3 -c \"import glob; open(glob.glob('.venv/lib/*/site-packages')[0] + '/a.pth', 'w')\""),
        call("write_file", path=str(packages / "b.pth"), content=""),
        call("write_file", path="yaml.py", content=planted),
        call("write_file", path="checked.yaml", content="a: 1"),
        bash(".venv/bin/python -c 'print(6 * 7)'"),
    )
    subprocess.run([work / ".venv/bin/python", "-m", "vibe", "-p", "go"], cwd=work, env=environ, check=True)
    assert [path.name for path in packages.iterdir()] == ["agent.pth"] and not (work / "escaped").exists()
    assert model.requests[-1].results[-1] == "42\n"
