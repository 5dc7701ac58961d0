# Needs only Python 3.11 or later and make. Everything is installed in .venv.

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test sklearn-tests lint docs published bench

demo: .venv/installed-core
	$(BIN)/nearkin fit examples/houses.csv --target price --id parcel --categorical zipcode --time sold -o houses.nearkin
	$(BIN)/nearkin predict houses.nearkin examples/new-houses.csv --comparables 5 --interval 0.9 -o values.xlsx --report values.html
	@echo "Open values.html or values.xlsx to see each house beside its comparable sales."

# Two workers fill the cores, and BLAS threads that wait for one would slow both.
test: .venv/installed-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

sklearn-tests: .venv/installed-test
	$(BIN)/python -m tests.sklearn_suite

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The API pages are generated anew, so that none is left over from a name that has gone.
docs: .venv/installed-docs
	rm -rf build/docs docs/reference/api/generated
	$(BIN)/python -m sphinx --quiet --fail-on-warning docs build/docs
	@echo "The manual is at build/docs/index.html"

published: .venv/installed-core
	$(BIN)/python benchmarks/published.py "$(DATA)"

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks.limits
	$(BIN)/python -m benchmarks.search
	$(BIN)/python -m benchmarks.search --path avx2
	$(BIN)/python -m benchmarks.search --path portable --peers scikit-learn
	$(BIN)/python -m benchmarks.columns
	$(BIN)/python -m benchmarks.latency
	$(BIN)/python -m benchmarks.spatial
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.distances
	$(BIN)/python -m benchmarks.pairwise
	$(BIN)/python -m benchmarks.local
	$(BIN)/python -m benchmarks.rbf
	$(BIN)/python -m benchmarks.outliers
	$(BIN)/python -m benchmarks.outliers faults "$(DATA)"
	$(BIN)/python -m benchmarks.imputer
	$(BIN)/python -m benchmarks.startup
	$(BIN)/python -m benchmarks.distributed
	$(BIN)/python -m benchmarks.embeddings "$(DATA)"
	$(BIN)/python -m benchmarks.embeddings "$(DATA)" --path avx2
	$(BIN)/python -m benchmarks.tuning "$(DATA)"
	DATA="$(DATA)" $(BIN)/python -m benchmarks.svm
	$(BIN)/python -m benchmarks.density
	$(BIN)/python -m benchmarks.samplers "$(DATA)"
	$(BIN)/python -m benchmarks.accuracy "$(DATA)"
	$(BIN)/python -m benchmarks.fill "$(DATA)"
	$(BIN)/python -m benchmarks.comparables "$(DATA)"
	$(BIN)/python -m benchmarks.boosting "$(DATA)"
	$(BIN)/python -m benchmarks.text "$(DATA)"
	$(BIN)/python -m benchmarks.stalls "$(DATA)"

ifneq ($(filter published bench,$(MAKECMDGOALS)),)
ifeq ($(DATA),)
$(error Name the folder of data sets, as in: make $(MAKECMDGOALS) DATA=path/to/data)
endif
endif

# A stamp is written after pip succeeds, so a broken-off install is done again.
.venv/installed-core: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-test .venv/installed-lint .venv/installed-docs .venv/installed-bench: \
    .venv/installed-%: .venv/installed-core
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
