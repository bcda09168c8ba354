"""Adds to a plan all that an application needs, where the loader and each library will look."""

from collections.abc import Callable

from sdkverify.planning.deploy import linux, windows
from sdkverify.planning.deploy.additions import Additions
from sdkverify.planning.plan import Plan
from sdkverify.planning.sdks import SourceSdks
from sdkverify.rocm.platforms import PlatformName

_SUPPLY: dict[PlatformName, Callable[[Additions], None]] = {
    "windows": windows.supply,
    "linux": linux.supply,
}


def deploy(app: Plan, sdks: SourceSdks) -> Plan:
    """Return the plan with the libraries, data and licences that the application needs."""
    if not app.tree.modules:  # only scripts, which run on either system
        app = app.with_items(app.items.values(), app.tree.as_seen_by(sdks.merged.tree.platform))
    sdks.require_platform(app.tree)
    additions = Additions(app, sdks)
    additions.complete_own_libraries()
    _SUPPLY[app.tree.platform.name](additions)
    additions.add_licences()
    return additions.finish()
