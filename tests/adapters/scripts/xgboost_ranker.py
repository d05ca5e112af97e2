import numpy as np
import pandas as pd
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GroupKFold, cross_val_score
from xgboost import XGBRanker

rng = np.random.default_rng(0)
X = rng.normal(size=(4000, 5))
y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(0, 0.3, 4000), [0, 1, 2])
qid = np.arange(4000) // 20
X_train, y_train, X_test, y_test = X[:3000], y[:3000], X[3000:], y[3000:]

model = XGBRanker(
    tree_method="hist",
    objective="rank:ndcg",
    lambdarank_pair_method="topk",
    lambdarank_num_pair_per_sample=8,
    n_estimators=100,
    eval_metric=["ndcg@5", "ndcg"],
    early_stopping_rounds=20,
)
model.fit(X_train, y_train, qid=qid[:3000], eval_set=[(X_test, y_test)], eval_qid=[qid[3000:]], verbose=False)
scores = model.predict(X_test, iteration_range=(0, model.best_iteration + 1))
assert np.isclose(
    model.best_score, ndcg_score(2 ** y_test.reshape(50, 20) - 1, scores.reshape(50, 20)), atol=0.01
)
same = {"results": sorted(model.evals_result()["validation_0"])}
close = {"ndcg": model.best_score}

pairwise = XGBRanker(objective="rank:pairwise", n_estimators=40, max_depth=5, learning_rate=0.2)
pairwise.fit(X_train, y_train, group=[20] * 150, sample_weight=rng.uniform(0.5, 1, 150))
pairwise.save_model("ranker.json")
loaded = XGBRanker()
loaded.load_model("ranker.json")
close["pairwise"] = ndcg_score(y_test.reshape(50, 20), loaded.predict(X_test).reshape(50, 20))

frame = pd.DataFrame(X, columns=list("abcde")).assign(qid=qid)
folds = cross_val_score(XGBRanker(n_estimators=30), frame, y, cv=GroupKFold(2), groups=frame.qid)
close["cv"] = folds.mean()
