"""Text is learnt in scripts that put no spaces between words."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import boostgate as bg
import boostgate.onnx
from boostgate.data.derived.vocabulary import Vocabulary


@pytest.mark.parametrize(
    ("filler", "bad", "good"),
    [
        ("我们昨天在那家店买了新的手机好不", "不好", "好不"),  # only their order tells these apart
        ("きのうこれをかいましたがとてもデス", "ダメ", "サイコー"),
        ("กขคงจฉชซญดตถทนบปผพมยรลวสอาเ", "แย่มาก", "ดีมาก"),
    ],
)
def test_text_without_spaces(tmp_path, filler, bad, good):
    rng = np.random.default_rng(0)
    y, letters = rng.integers(2, size=900), rng.choice(list(filler), (900, 2, 8))
    texts = ["".join([*start, [bad, good][k], *end]) for k, (start, end) in zip(y, letters, strict=True)]
    bg.train(bg.Dataset({"note": texts[:600]}, y[:600]), n_rounds=20, n_threads=1).save(tmp_path / "m.bgm")
    model = bg.load(tmp_path / "m.bgm")
    predicted = model.predict({"note": texts[600:]}).values
    assert roc_auc_score(y[600:], predicted) > 0.95
    assert_allclose(model.predict_row([texts[600]])[0], predicted[0])
    with pytest.raises(bg.ParameterError, match="'note' has text without spaces"):
        boostgate.onnx.export(model)


def test_an_older_vocabulary_keeps_such_text_whole():
    words = ("很好", "ok")
    assert Vocabulary(words).find("真的很好 OK") == (2, [1])
    assert Vocabulary(words, has_ngrams=True).find("真的很好 OK") == (8, [0, 1])
