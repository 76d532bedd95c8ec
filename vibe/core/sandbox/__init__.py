"""Confines every process that runs for the model, a hook or a server. Start at `sandbox`.

sandbox, process, tier     what the rest of the agent uses
rules/                     from settings and a call's access to a plan of paths
toolchains, environment    the programs and variables that a process is given
selftest, advice           which back end works here, and what `vibe doctor` says about it
backends/                  bubblewrap, Landlock and Seatbelt, each enforcing a plan
running/                   builds a sandbox ahead, runs the command in it, bounds it and ends it
network, proxy, addresses  the only way out, where a connection waits for the user's answer
restoring/                 takes back the changes that a back end cannot prevent
"""
