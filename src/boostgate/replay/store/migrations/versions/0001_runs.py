"""Create the table of runs."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "boostgate_runs",
        sa.Column("id", sa.String(36), primary_key=True),
        sa.Column("status", sa.String(16), nullable=False),
        sa.Column("verdict", sa.String(16)),
        sa.Column("suite", sa.Text),
        sa.Column("model_name", sa.Text, nullable=False),
        sa.Column("model_version", sa.Text, nullable=False),
        sa.Column("baseline_model_name", sa.Text),
        sa.Column("baseline_version", sa.Text),
        sa.Column("dataset", sa.Text, nullable=False),
        sa.Column("dataset_sha256", sa.String(64)),
        sa.Column("catalogue_sha256", sa.String(64)),
        sa.Column("config_sha256", sa.String(64)),
        sa.Column("mlflow_run_id", sa.Text),
        sa.Column("n_rows", sa.BigInteger),
        sa.Column("metrics", sa.JSON),
        sa.Column("baseline_metrics", sa.JSON),
        sa.Column("result", sa.JSON),
        sa.Column("error_message", sa.Text),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("heartbeat_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True)),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("pid", sa.Integer, nullable=False),
    )
    op.create_index("ix_boostgate_runs_model", "boostgate_runs", ["model_name", "model_version"])
    op.create_index("ix_boostgate_runs_status", "boostgate_runs", ["status"])
