"""Adds the table in which `clusterd migrate` notes what it has copied."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    """Adds the table that notes how each copied model and alias stood."""
    op.create_table(
        "copied_rows",
        sa.Column("id", sa.String(64), primary_key=True),
        sa.Column("digest", sa.String(64), nullable=False),
    )
