"""Record who started a run and at which commit, and create the table of promotions."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("boostgate_runs", sa.Column("started_by", sa.Text))
    op.add_column("boostgate_runs", sa.Column("git_commit", sa.Text))
    op.create_index("ix_boostgate_runs_dataset", "boostgate_runs", ["dataset_sha256"])
    op.create_table(
        "boostgate_promotions",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("action", sa.String(16), nullable=False),
        sa.Column("status", sa.String(16), nullable=False),
        sa.Column("model_name", sa.Text, nullable=False),
        sa.Column("alias", sa.Text, nullable=False),
        sa.Column("from_version", sa.Text),
        sa.Column("to_version", sa.Text),
        sa.Column("run_id", sa.String(36)),
        sa.Column("undoes", sa.Integer),
        sa.Column("policy", sa.Text),
        sa.Column("started_by", sa.Text),
        sa.Column("git_commit", sa.Text),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
    )
