"""Runs the checks on a tree that a test has put together in memory."""

from sdkverify.analysis.release import Release
from sdkverify.checks.review import review


def run_checks(analysis):
    trees = {analysis.tree.name: analysis.tree}
    return review(Release(trees, analysis.rules, companions=analysis.companions))
