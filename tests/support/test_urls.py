import pytest

from boostgate.support.urls import without_password


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgresql+psycopg://me:secret@host:5432/db", "postgresql+psycopg://me:***@host:5432/db"),
        ("at 'https://me:se@cr/et@host/x' and more", "at 'https://me:***@host/x' and more"),
        ("postgresql://me@corp:secret@host/db", "postgresql://me@corp:***@host/db"),
        ("postgresql:///db?password=secret&user=me", "postgresql:///db?password=***&user=me"),
        ("s3://b/k?secret_key=abc&design=1", "s3://b/k?secret_key=***&design=1"),
        ("http://host:5000/api and me@example.org", "http://host:5000/api and me@example.org"),
        ("sqlite:////data/me@home/mlflow.db", "sqlite:////data/me@home/mlflow.db"),
    ],
)
def test_only_passwords_are_hidden(text, expected):
    assert without_password(text) == expected
