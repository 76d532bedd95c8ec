"""`vibe completion`: a script that completes subcommands and flags."""

from argparse import SUPPRESS

from vibe.arguments import SUBCOMMANDS, Parser, build_parser

_BASH = """\
_vibe() {{
  local words="{flags}"
  [[ $COMP_CWORD == 1 ]] && words="$words {commands}"
  case "${{COMP_WORDS[COMP_CWORD - 1]}}" in
    --agent) words="{profiles}" ;;
    --output) words="{outputs}" ;;
    --workdir | --add-dir | --output-dir | --prompt-file | --local | batch) words="" ;;
  esac
  COMPREPLY=($(compgen -W "$words" -- "${{COMP_WORDS[COMP_CWORD]}}"))
}}
complete -o default -F _vibe vibe"""
_PROFILES = "contained plan ask accept-edits auto-approve"


async def run(argv: list[str]) -> int:
    parser = Parser(prog="vibe completion", description='Add `eval "$(vibe completion bash)"` to your ~/.bashrc.')
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))
    shell = parser.parse_args(argv).shell
    options = [action for action in build_parser()._actions if action.option_strings and action.help != SUPPRESS]
    choices = {action.option_strings[-1]: " ".join(action.choices or ()) for action in options} | {"--agent": _PROFILES}
    flags = [flag for action in options for flag in action.option_strings if flag.startswith("--")]
    if shell == "fish":
        print(f"complete -c vibe -n __fish_use_subcommand -a '{' '.join(SUBCOMMANDS)}'")
        for flag in flags:
            print(f"complete -c vibe -l {flag[2:]}" + (f" -x -a '{choices[flag]}'" if choices.get(flag) else ""))
        return 0
    if shell == "zsh":
        print("autoload -U +X bashcompinit && bashcompinit")
    words = {"flags": " ".join(flags), "commands": " ".join(SUBCOMMANDS)}
    print(_BASH.format(**words, profiles=choices["--agent"], outputs=choices["--output"]))
    return 0
