-- A results database as version 0002 wrote it. Never edit it: it must open for ever.
BEGIN TRANSACTION;
CREATE TABLE boostgate_promotions (
	id INTEGER NOT NULL,
	action VARCHAR(16) NOT NULL,
	status VARCHAR(16) NOT NULL,
	model_name TEXT NOT NULL,
	alias TEXT NOT NULL,
	from_version TEXT,
	to_version TEXT,
	run_id VARCHAR(36),
	undoes INTEGER,
	policy TEXT,
	started_by TEXT,
	git_commit TEXT,
	started_at DATETIME NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "boostgate_promotions" VALUES(1,'promote','done','churn','champion','1','2','625b2152-16ee-4e5c-bea0-4cb6cff5e476',NULL,'retention','ci','0000000000000000000000000000000000000000','2026-12-25 17:12:55.851639');
INSERT INTO "boostgate_promotions" VALUES(2,'rollback','done','churn','champion','2','1',NULL,1,NULL,'ci','0000000000000000000000000000000000000000','2026-12-25 17:12:55.949382');
CREATE TABLE boostgate_revision (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT boostgate_revision_pkc PRIMARY KEY (version_num)
);
INSERT INTO "boostgate_revision" VALUES('0002');
CREATE TABLE boostgate_runs (
	id VARCHAR(36) NOT NULL,
	status VARCHAR(16) NOT NULL,
	verdict VARCHAR(16),
	suite TEXT,
	model_name TEXT NOT NULL,
	model_version TEXT NOT NULL,
	baseline_model_name TEXT,
	baseline_version TEXT,
	dataset TEXT NOT NULL,
	dataset_sha256 VARCHAR(64),
	catalogue_sha256 VARCHAR(64),
	config_sha256 VARCHAR(64),
	mlflow_run_id TEXT,
	n_rows BIGINT,
	metrics JSON,
	baseline_metrics JSON,
	result JSON,
	error_message TEXT,
	started_at DATETIME NOT NULL,
	heartbeat_at DATETIME NOT NULL,
	finished_at DATETIME,
	host TEXT NOT NULL,
	pid INTEGER NOT NULL, started_by TEXT, git_commit TEXT,
	PRIMARY KEY (id)
);
INSERT INTO "boostgate_runs" VALUES('625b2152-16ee-4e5c-bea0-4cb6cff5e476','completed','PASS',NULL,'churn','2','churn','1','d',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"provenance": {"candidate_registered_at": 1}}',NULL,'2026-12-25 17:12:55.293077','2026-12-25 17:12:55.293077','2026-12-25 17:12:55.768581','example',28930,'ci','0000000000000000000000000000000000000000');
INSERT INTO "boostgate_runs" VALUES('821df15f-5216-44c6-981f-1726be1e1387','completed','FAIL',NULL,'churn','3','churn','2','d',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"provenance": {"candidate_registered_at": 1}}',NULL,'2026-12-25 17:12:55.792564','2026-12-25 17:12:55.792564','2026-12-25 17:12:55.812633','example',28930,'ci','0000000000000000000000000000000000000000');
CREATE TABLE offline_replay_results (
	id VARCHAR(36) NOT NULL,
	created_at DATETIME DEFAULT CURRENT_TIMESTAMP,
	policy_version_id VARCHAR(36) NOT NULL,
	dataset_version TEXT,
	mlflow_run_id TEXT,
	plan_alignment_score NUMERIC(10, 6),
	constraint_respect_score NUMERIC(10, 6),
	edit_distance_score NUMERIC(10, 6),
	diversity_score NUMERIC(10, 6),
	leftovers_score NUMERIC(10, 6),
	baseline_version_id VARCHAR(36),
	is_better_than_baseline BOOLEAN,
	status TEXT DEFAULT 'completed' NOT NULL,
	error_message TEXT,
	PRIMARY KEY (id),
	CHECK (status IN ('running', 'completed', 'failed')),
	FOREIGN KEY(policy_version_id) REFERENCES policy_versions (id),
	FOREIGN KEY(baseline_version_id) REFERENCES policy_versions (id)
);
INSERT INTO "offline_replay_results" VALUES('bb2edaa4-a80e-5f00-983c-a73055be8e35','2026-12-25 17:12:55.293077','97e880f9-f391-4f51-9e40-edfed98540da','d',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1,'completed',NULL);
CREATE TABLE policies (
	id VARCHAR(36) NOT NULL,
	created_at DATETIME DEFAULT CURRENT_TIMESTAMP,
	name TEXT NOT NULL,
	PRIMARY KEY (id),
	UNIQUE (name)
);
INSERT INTO "policies" VALUES('44c685c0-af9c-47a0-b208-c50379e1f074','2026-12-25 17:12:55.883777','retention');
CREATE TABLE policy_versions (
	id VARCHAR(36) NOT NULL,
	created_at DATETIME DEFAULT CURRENT_TIMESTAMP,
	policy_id VARCHAR(36) NOT NULL,
	version INTEGER NOT NULL,
	mlflow_model_name TEXT,
	mlflow_model_version TEXT,
	config_defaults JSON,
	status TEXT DEFAULT 'active' NOT NULL,
	PRIMARY KEY (id),
	CHECK (status IN ('active', 'deprecated', 'archived')),
	UNIQUE (policy_id, version),
	FOREIGN KEY(policy_id) REFERENCES policies (id)
);
INSERT INTO "policy_versions" VALUES('97e880f9-f391-4f51-9e40-edfed98540da','2026-12-25 17:12:55.890249','44c685c0-af9c-47a0-b208-c50379e1f074',1,'churn','2','{}','active');
CREATE INDEX ix_boostgate_runs_model ON boostgate_runs (model_name, model_version);
CREATE INDEX ix_boostgate_runs_status ON boostgate_runs (status);
CREATE INDEX ix_boostgate_runs_dataset ON boostgate_runs (dataset_sha256);
CREATE INDEX ix_offline_replay_results_policy_version_id ON offline_replay_results (policy_version_id);
COMMIT;
