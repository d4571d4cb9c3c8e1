"""Migrations, each of which edits a tree from one format version to the next.

They import nothing from the steps, and spell out every key and value that they need, so
that no later change to the code can alter how an old file is read.
"""

from bttadg_sk._persistence.migrations.early_versions import (
    migrate_version_1,
    migrate_version_2,
    migrate_version_3,
    migrate_version_4,
)
from bttadg_sk._persistence.migrations.version_5 import migrate_version_5

MIGRATIONS = [
    migrate_version_1,
    migrate_version_2,
    migrate_version_3,
    migrate_version_4,
    migrate_version_5,
]
