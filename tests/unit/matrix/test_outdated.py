from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.matrix.outdated import newer_releases


def newer(tmp_path, rows, **available):
    (tmp_path / "rows.yaml").write_text(f"images: [{rows}]")
    found = newer_releases(load_matrix(tmp_path / "rows.yaml"), available)
    return [(release.current, release.newer, release.status) for release in found]


def test_patches_of_each_release_and_then_the_newest_of_each_status(tmp_path):
    releases = ["2.9.1", "2.19.1", "2.21.0", "2.22.0", "2.22.1", "2.30.0", "2.31.0", "3.0.0"]
    assert newer(tmp_path, "{tensorflow: [2.19.0, 2.20]}", tensorflow=releases) == [
        ("2.19.0", "2.19.1", "supported"),
        ("2.20.0", "2.22.1", "supported"),
        ("2.20.0", "2.31.0", "untested"),
        ("2.20.0", "3.0.0", "unsupported"),
    ]


def test_a_release_that_the_row_would_refuse_is_not_called_supported(tmp_path):
    row = "{tensorflow: 2.21, strategy: source}"
    assert newer(tmp_path, row, cuda=["12.9.2"], cudnn=["9.16.0.29", "9.29.0.40"]) == [
        ("12.9.1", "12.9.2", "unsupported"),
        ("9.26.1.1", "9.29.0.40", "supported"),
    ]
