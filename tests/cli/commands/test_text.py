import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise_distances

import nearkin

WORDS = ["bright", "quiet", "corner", "garden", "near", "school", "park", "large", "cosy", "view"]
ADDRESSES = [
    "Rose Cottage, 7 Mill Lane",
    "Brook House, 3 High Street",
    "Café Zoë, 9 The Green",
    "Dale Farm, 40 Abbey Road",
    "Roze Cottage, 7 Mill Ln",
    "CAFE ZOE - the Green 9",
]


@pytest.fixture
def houses(run):
    random = np.random.default_rng(0)
    is_damp, area = random.random(120) < 0.4, random.integers(50, 99, 120)
    table = pl.DataFrame(
        {
            "remarks": [" ".join([*random.choice(WORDS, 5), *["damp"] * int(n)]) for n in is_damp],
            "code": [f"{'WET' if bad else 'DRY'}{n}" for n, bad in enumerate(is_damp)],
            "area": area,
            "price": area - 40 * is_damp + random.normal(size=120).round(2),
        }
    )
    table[1, "remarks"], table[2, "remarks"] = table[0, "remarks"].upper(), None
    table[:90].write_csv("old.csv")
    table[90:].write_csv("new.csv")
    return table


@pytest.fixture
def addresses(run):
    table = pl.DataFrame({"id": list("abcdef"), "address": ADDRESSES, "n": [1, 2, 3, 4, 9, 3]})
    table.write_csv("t.csv")
    return table


def kinds(summary):
    return {column["name"]: column["kind"] for column in summary["columns"]}


FIT = ("fit", "old.csv", "--target", "price", "--model", "local", "--json")


@pytest.mark.parametrize(
    ("name", "flags"),
    [("remarks", ("--ignore", "code")), ("code", ("--text", "code", "--ignore", "remarks"))],
)
def test_text_is_found_or_forced_and_then_remembered(run, houses, name, flags):
    fitted = run(*FIT, *flags, "-o", "m")
    assert kinds(fitted.json) == {name: "text", "area": "number"}
    assert fitted.json["columns"][0]["categories"] is None
    if name == "remarks":  # no code has a word that another has
        assert fitted.json["error"]["linear_model"] < 12
    evaluated, predicted = run("evaluate", "m", "new.csv", "--json"), run("predict", "m", "new.csv")
    assert evaluated.json["error"]["value"] < 10  # without the text: 20
    assert np.array(predicted.predictions, float) == pytest.approx(
        nearkin.load("m").predict(houses[90:]), rel=1e-4
    )
    assert fitted.err == evaluated.err == predicted.err == ""
    assert f"Text columns '{name}'" in " ".join(run("info", "m").out.split())


def test_categorical_keeps_a_column_from_being_text(run, houses):
    outcome = run(*FIT, "--categorical", "remarks", "--ignore", "code", "--validation", "new.csv")
    assert kinds(outcome.json)["remarks"] == "category"
    assert "If its words or spelling matter, use --text remarks." in outcome.err


def test_knn_says_that_it_cannot_read_text(run, houses):
    outcome = run("fit", "old.csv", "--target", "price", "-k", 3)
    assert "'remarks' holds free text, which --model knn takes as categories" in outcome.err
    assert "'code' looks like an identifier" in outcome.err
    assert "--text" not in outcome.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--text remarks --model knn", "--text needs the automatic model"),
        ("--text remarks -k 3", "--text needs the automatic model"),
        ("--text price", "is the target, so it cannot be --text"),
        ("--text remark", "for --text"),
        ("--text code --ignore code", "given to --ignore and to --text"),
        ("--text code --keep code", "given to --text and to --keep"),
        ("--text code --groups code", "given to --text and to --groups"),
    ],
)
def test_fit_refuses_text_that_it_would_not_use(run, houses, flags, message):
    assert message in run("fit", "old.csv", "--target", "price", *flags.split()).refusal


def test_folders_and_arrays_refuse_text(run, houses, tmp_path):
    (tmp_path / "parts").mkdir()
    houses.write_parquet("parts/0.parquet")
    np.save("a.npy", np.eye(3))
    for command in ("fit parts --target price", "neighbors parts", "neighbors a.npy"):
        assert "--text does not apply" in run(*command.split(), "--text", "code").refusal


def nearest(outcome):
    return {query: row for query, rank, row, *_ in outcome.rows[1:] if rank == "1"}


def test_a_slip_in_an_address_is_matched(run, addresses):
    outcome = run("neighbors", "t.csv", "-k", 1, "--id", "id", "--text", "address", "--ignore", "n")
    found = nearest(outcome)
    assert [found[name] for name in "aecf"] == list("eafc")
    assert float(outcome.rows[3][3]) == 0  # case, accents, signs and order do not count
    assert outcome.err == ""


@pytest.mark.parametrize("is_alone", [True, False])
def test_the_distances_are_those_of_tfidf(run, houses, is_alone):
    table = houses[3:40].select("remarks", "area")
    table.write_csv("t.csv")
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), sublinear_tf=True)
    rows = vectorizer.fit_transform(table["remarks"]).toarray()
    if not is_alone:
        rows = np.c_[rows, table["area"] / table["area"].std()]
    expected = np.sort(pairwise_distances(rows, metric="cosine" if is_alone else "euclidean"))
    flags = ["-k", 3, "--text", "remarks", *["--ignore", "area"] * is_alone]
    for queries, ranks in (([], slice(1, 4)), (["t.csv"], slice(3))):
        found = [float(line[3]) for line in run("neighbors", "t.csv", *queries, *flags).rows[1:]]
        assert found == pytest.approx(expected[:, ranks].ravel(), abs=1e-6)


def test_one_table_is_matched_to_another(run, addresses, write):
    write(
        "q.csv",
        "address,n",
        "dale frm 40 abey rd,4",
        "Brook House 3 High Street Xqzzy,2",
        "7,9",
        ",1",
    )
    flags = "-k", 1, "--text", "address", "--id", "address", "--ignore", "id,n"
    dale, brook, seven, empty = run("neighbors", "t.csv", "q.csv", *flags).rows[1:]
    assert [dale[2], brook[2]] == [ADDRESSES[3], ADDRESSES[1]]
    assert float(brook[3]) > 0.1  # a word that the table lacks counts too
    assert "7 Mill" in seven[2]
    assert float(empty[3]) == 1
    assert run("neighbors", "t.csv", "q.csv", *flags, "--same", "n").rows[3][2] == ADDRESSES[4]


def test_missing_text_attracts_nothing(run, write):
    write("t.csv", "name,n", "red fox,1", "red hen,1", ",1", "blue whale,2")
    assert nearest(run("neighbors", "t.csv", "-k", 1, "--text", "name"))["2"] == "3"


def test_neighbors_tells_of_text(run, addresses, houses):
    assert "use --text address" in run("neighbors", "t.csv", "-k", 1, "--id", "id").err
    assert not run("neighbors", "t.csv", "-k", 1, "--id", "id", "--categorical", "address").err
    warnings = run("neighbors", "new.csv").err
    assert "use --text remarks" in warnings
    assert "use --text code" in warnings


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--metric gower", "only with --metric euclidean"),
        ("--metric cosine", "beside other columns"),
        ("-p 1 --ignore n", "only with --metric cosine or euclidean"),
        ("--metric euclidean -p 1", "-p"),
        ("--scaling robust --ignore n", "--scaling does not apply"),
    ],
)
def test_neighbors_refuses_distances_that_do_not_suit_text(run, addresses, flags, message):
    command = "neighbors", "t.csv", "-k", 1, "--id", "id", "--text", "address"
    assert message in run(*command, *flags.split()).refusal
