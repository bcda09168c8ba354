"""Works out what is to be written, from the facts alone. Nothing here touches a file.

Deploy, trim, shrink and each split are functions from a plan to plans.
"""

from sdkverify.planning.deploy import deploy
from sdkverify.planning.plan import Plan
from sdkverify.planning.sdks import SourceSdks
from sdkverify.planning.shrink import shrink
from sdkverify.planning.split import archs_to_split, split_by_arch
from sdkverify.planning.trim import trim


def make_plans(start: Plan, sdks: SourceSdks | None) -> list[Plan]:
    """Return a deployed, trimmed and shrunk plan for each arch or family of a split, or one."""

    def select_files(plan: Plan) -> Plan:
        return trim(deploy(plan, sdks) if sdks else plan)

    plans = [start]
    if start.rules.package.split.by_arch:
        with_all = start.with_rules(start.rules.with_trim(drop_other_archs=False))
        archs = start.rules.package.archs or archs_to_split(select_files(with_all))
        plans = split_by_arch(start, archs)
    elif "device" in start.rules.package.split and start.rules.package.archs:
        plans = [start.with_rules(start.rules.with_trim(drop_other_archs=True))]
    return [shrink(select_files(plan)) for plan in plans]
