"""Says why pip cannot upgrade this environment's TensorFlow. `tf-blackwell fix` put it here.

pip's constraints are what hold TensorFlow. Under them alone, pip would end well and do nothing.
"""

import os
import re
import sys

_REASON = """\
ERROR: tf-blackwell fixed this environment's TensorFlow for its GPU. A stock one would undo that.
Nothing was changed. Leave tensorflow out of this command. To change its release, run
`tf-blackwell fix --undo`, install that release, and run `tf-blackwell fix` again.
"""
_PIP = r"(.*/|-m)?pip[0-9.]*"
_REPLACES = r"-[qv]*[UI][qvUI]*|--upgrade|--force(-reinstall)?|--ignore-installed"
_ELSEWHERE = r"-t|--(target|prefix|root|python|dry-run)(=.*)?"


def would_replace_tensorflow(words: list[str]) -> bool:
    """Return whether this is a pip command that asks for a new TensorFlow here."""
    if "install" not in words:
        return False
    before, after = words[1 : words.index("install")], words[words.index("install") :]

    def has(pattern: str, among: list[str]) -> bool:
        return any(re.fullmatch(pattern, word) for word in among)

    is_here = has(_PIP, before) and not has(_ELSEWHERE, words)
    return is_here and has(_REPLACES, after) and has(r"(?i)tensorflow([\[<>=!~ ].*)?", after)


def check() -> None:
    if would_replace_tensorflow(sys.orig_argv):
        sys.stderr.write(_REASON)
        sys.stderr.flush()
        os._exit(1)  # While Python starts, SystemExit would be reported as a crash.
