import lightgbm as lgb
import numpy as np
from lightgbm import LGBMRanker

rng = np.random.default_rng(0)
X = rng.normal(size=(4000, 5))
y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(0, 0.3, 4000), [0, 1, 2])
X_train, y_train, X_test, y_test = X[:3000], y[:3000], X[3000:], y[3000:]
queries = {"group": [20] * 150, "eval_set": [(X_test, y_test)], "eval_group": [[20] * 50]}

model = LGBMRanker(
    objective="lambdarank",
    metric="ndcg",
    n_estimators=200,
    learning_rate=0.2,
    label_gain=[0, 1, 3, 7],
    lambdarank_truncation_level=10,
    importance_type="gain",
    verbose=-1,
)
model.fit(X_train, y_train, eval_at=[10, 3], callbacks=[lgb.early_stopping(20, verbose=False)], **queries)
assert np.array_equal(model.predict(X_test, num_iteration=model.best_iteration_), model.predict(X_test))
same = {"results": sorted(model.evals_result_["valid_0"]), "best": np.argmax(model.feature_importances_)}
close = {"ndcg": model.best_score_["valid_0"]["ndcg@10"]}


def top_grade(y_true, y_pred, weight, group):
    ends = np.cumsum(group)[:-1]
    firsts = [
        grades[scores.argmax()]
        for grades, scores in zip(np.split(y_true, ends), np.split(y_pred, ends), strict=True)
    ]
    return "top_grade", np.mean(firsts) / 3, True


plain = LGBMRanker(n_estimators=40, learning_rate=0.2, verbose=-1)
plain.fit(X_train, y_train, eval_metric=top_grade, **queries)
same["plain"] = sorted(plain.evals_result_["valid_0"])
close["top grade"] = plain.evals_result_["valid_0"]["top_grade"][-1]
