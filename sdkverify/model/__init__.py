"""What a scan learns: a record of each file, and an Inventory of the tree."""

from sdkverify.model.inventory import *  # noqa: F403
from sdkverify.model.records import *  # noqa: F403
