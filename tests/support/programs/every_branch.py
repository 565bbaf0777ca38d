"""Runs each of the self-test's checks to its end, past the numbers that the device gets wrong."""

import pkgutil
import sys

sys.path.insert(0, "/opt/tf-blackwell/selftest")

from tf_blackwell.core.capability import Capability
from tf_blackwell.runtime.selftest import check, checks

check.require_right = lambda condition, complaint: None
wanted = [c for c in (*checks.WITH_TENSORFLOW, checks.ALL_REDUCE) if c.name in sys.argv[1:]]
for each in wanted or [c for c in checks.WITH_TENSORFLOW if not c.gpu_only]:
    seen = pkgutil.resolve_name(each.function)(check.Target(None, Capability(12, 0)))
    print(f"{each.name}: {seen.detail}")
