BEGIN TRANSACTION;
CREATE TABLE boostgate_holdouts (
	id INTEGER NOT NULL, 
	run_id VARCHAR(36) NOT NULL, 
	dataset TEXT NOT NULL, 
	dataset_sha256 VARCHAR(64) NOT NULL, 
	candidate TEXT NOT NULL, 
	champion TEXT NOT NULL, 
	fingerprint JSON, 
	PRIMARY KEY (id)
);
INSERT INTO "boostgate_holdouts" VALUES(1,'3ba38190-8423-498c-8762-7a83da2e0380','a','a','2','1','null');
INSERT INTO "boostgate_holdouts" VALUES(2,'9662171a-68b5-4ad6-87d5-55ccf000b671','a','a','3','1','null');
INSERT INTO "boostgate_holdouts" VALUES(3,'239fd622-af43-43eb-9135-c4499962d88b','d','bytes','churn v4','churn v3','{"digest": "5945bf04259cef24", "columns": {"n_rows": 200, "chance": 0.0, "sums": [0, 0, 1, 1, 1, -1, -1, 0, 0, -1, 0, 0, 0, 0, 0, 0, 0, 0, -1, 0, 2, -2, -1, 0, 3, 1, 1, -1, -1, 1, 2, 0, -3, 2, 0, 3, 2, -1, 0, 0, 0, 1, 2, 2, -1, 0, 0, -1, 0, 1, 0, -1, -1, -1, -3, -1, 0, 0, 2, 0, 1, 5, -1, 1, 1, 0, 0, -2, 4, 0, 1, 0, 1, 1, -1, 0, 1, -1, 0, 0, 0, 3, 2, -4, 0, 1, 1, -2, 0, 1, -1, 0, 0, 0, 0, 1, 0, -1, 2, 0, -1, 0, 0, -1, -4, 0, 0, -1, 0, -3, 0, -2, 1, 0, 0, 1, -2, 0, 0, -2, 0, 0, 0, -1, -1, 1, 2, 1]}, "outputs": {"n_rows": 200, "chance": 0.0, "sums": [0, 0, 1, 1, 1, -1, -1, 0, 0, -1, 0, 0, 0, 0, 0, 0, 0, 0, -1, 0, 2, -2, -1, 0, 3, 1, 1, -1, -1, 1, 2, 0, -3, 2, 0, 3, 2, -1, 0, 0, 0, 1, 2, 2, -1, 0, 0, -1, 0, 1, 0, -1, -1, -1, -3, -1, 0, 0, 2, 0, 1, 5, -1, 1, 1, 0, 0, -2, 4, 0, 1, 0, 1, 1, -1, 0, 1, -1, 0, 0, 0, 3, 2, -4, 0, 1, 1, -2, 0, 1, -1, 0, 0, 0, 0, 1, 0, -1, 2, 0, -1, 0, 0, -1, -4, 0, 0, -1, 0, -3, 0, -2, 1, 0, 0, 1, -2, 0, 0, -2, 0, 0, 0, -1, -1, 1, 2, 1]}}');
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
	started_at DATETIME NOT NULL, override_reason TEXT, overridden TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "boostgate_promotions" VALUES(1,'promote','done','churn','champion','1','2','3ba38190-8423-498c-8762-7a83da2e0380',NULL,'retention','ci','0000000000000000000000000000000000000000','2026-12-31 01:56:48.094837',NULL,NULL);
INSERT INTO "boostgate_promotions" VALUES(2,'rollback','done','churn','champion','2','1',NULL,1,NULL,'ci','0000000000000000000000000000000000000000','2026-12-31 01:56:48.108560',NULL,NULL);
INSERT INTO "boostgate_promotions" VALUES(3,'promote','done','churn','champion','1','3',NULL,NULL,NULL,'ci','0000000000000000000000000000000000000000','2026-12-31 01:56:48.124124','The labels were wrong','churn v3 has a clear FAIL on a (run 9662171a).');
CREATE TABLE boostgate_revision (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT boostgate_revision_pkc PRIMARY KEY (version_num)
);
INSERT INTO "boostgate_revision" VALUES('0003');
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
INSERT INTO "boostgate_runs" VALUES('3ba38190-8423-498c-8762-7a83da2e0380','completed','PASS',NULL,'churn','2','churn','1','d',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"verdict": "PASS", "dataset": "a", "provenance": {"candidate_registered_at": 1}}',NULL,'2026-12-31 01:56:47.967922','2026-12-31 01:56:47.967922','2026-12-31 01:56:48.086916','host',28158,'ci','0000000000000000000000000000000000000000');
INSERT INTO "boostgate_runs" VALUES('9662171a-68b5-4ad6-87d5-55ccf000b671','completed','FAIL',NULL,'churn','3','churn','1','d',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"verdict": "FAIL", "dataset": "a", "provenance": {"candidate_registered_at": 1}, "checks": [{"verdict": "FAIL", "kind": "baseline", "estimate": 0.2, "limit": 0, "interval": [0.1, 0.3]}]}',NULL,'2026-12-31 01:56:48.114167','2026-12-31 01:56:48.114167','2026-12-31 01:56:48.119478','host',28158,'ci','0000000000000000000000000000000000000000');
INSERT INTO "boostgate_runs" VALUES('239fd622-af43-43eb-9135-c4499962d88b','completed','PASS',NULL,'churn','4','churn','3','d',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'2026-12-31 01:56:48.128737','2026-12-31 01:56:48.128737','2026-12-31 01:56:48.135924','host',28158,'ci','0000000000000000000000000000000000000000');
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
INSERT INTO "offline_replay_results" VALUES('af3e4eaa-a73e-5456-adf4-e501b0fc65df','2026-12-31 01:56:47.967922','523f9db2-3726-4fae-81d3-b265f29e9f44','d',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1,'completed',NULL);
CREATE TABLE policies (
	id VARCHAR(36) NOT NULL, 
	created_at DATETIME DEFAULT CURRENT_TIMESTAMP, 
	name TEXT NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (name)
);
INSERT INTO "policies" VALUES('6454a9f9-bb85-4137-832d-b5758bd9c24e','2026-12-31 01:56:48.099104','retention');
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
INSERT INTO "policy_versions" VALUES('523f9db2-3726-4fae-81d3-b265f29e9f44','2026-12-31 01:56:48.100104','6454a9f9-bb85-4137-832d-b5758bd9c24e',1,'churn','2','{}','deprecated');
CREATE INDEX ix_boostgate_runs_model ON boostgate_runs (model_name, model_version);
CREATE INDEX ix_boostgate_runs_status ON boostgate_runs (status);
CREATE INDEX ix_boostgate_runs_dataset ON boostgate_runs (dataset_sha256);
CREATE INDEX ix_boostgate_holdouts_run ON boostgate_holdouts (run_id);
CREATE INDEX ix_boostgate_holdouts_champion ON boostgate_holdouts (champion);
CREATE INDEX ix_offline_replay_results_policy_version_id ON offline_replay_results (policy_version_id);
COMMIT;
