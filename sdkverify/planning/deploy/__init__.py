"""Adds to a plan all that an application needs, where the loader and each library will look."""

import dataclasses

from sdkverify.planning.deploy import linux, windows
from sdkverify.planning.deploy.additions import Additions
from sdkverify.planning.plan import Item, Plan
from sdkverify.planning.sdks import SourceSdks
from sdkverify.planning.trim import trim
from sdkverify.rocm.platforms import LINUX


def deploy(app: Plan, sdks: SourceSdks) -> Plan:
    """Return the plan with the libraries, data and licences that the application needs."""
    if not app.tree.modules:  # only scripts, which run on either system
        app = app.with_items(app.items.values(), app.tree.as_seen_by(sdks.merged.tree.platform))
    sdks.require_platform(app.tree)
    going = _going(app)
    if not going:
        return _supplied(app, sdks)
    plan = _supplied(app.with_items(i for path, i in app.items.items() if path not in going), sdks)
    plan = plan.with_items({**plan.items, **going}.values())
    return dataclasses.replace(plan, untrimmed=plan.analysis)


def _supplied(app: Plan, sdks: SourceSdks) -> Plan:
    """Return the application with all that it needs of the SDKs.

    If a library that was taken calls for a further [[needs]] rule, start again with that in force.
    """
    supply = linux.supply if app.tree.platform is LINUX else windows.supply
    importers = app.tree
    while True:
        additions = Additions(app, sdks.for_application(importers))
        additions.complete_own_libraries()
        supply(additions)
        additions.add_licences()
        plan, taught = additions.finish(), additions.sdks.merged.graph.taught
        if len(taught.rows_in_force(plan.tree)) <= len(taught.in_force):
            return plan
        importers = plan.tree


def _going(app: Plan) -> dict[str, Item]:
    """Return the modules that the trim will drop, such as tests, or those of an interrupted run.

    They need nothing, and must not count as libraries that ship.
    """
    modules = [file.path for file, _ in app.tree.modules]
    dropped = trim(app).dropped if modules else {}
    return {path: app.items[path] for path in modules if path in dropped}
