PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: book lab paper test browse lint benchmark student figures

book: $(READY)  ## execute every chapter, and render the site into _build/html
	$(BIN)/python tools/book.py build

lab: $(READY)  ## open the chapters in JupyterLab
	$(BIN)/jupyter-lab notebooks $(ARGS)

test: $(READY)  ## unit tests, every chapter once, and a strict build from the stored outputs
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal
	$(BIN)/python tools/book.py check
	$(BIN)/python tools/book.py render

browse: $(READY)  ## check every page of the rendered site in Chromium
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[browser]"
	$(BIN)/python tools/browse.py

paper: $(READY)  ## the papers' experiments at full size; ARGS="--dry-run" lists them
	$(BIN)/python -m fare_lib reproduce $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

student: $(READY)  ## the chapters with blanks for solutions, in student/
	$(BIN)/python tools/book.py student $(ARGS)

figures: $(READY)  ## every figure, in figures/; ARGS=--rerun for slide quality
	$(BIN)/python tools/book.py figures $(ARGS)

benchmark: $(READY)  ## needs a quiet machine
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[benchmark]"
	$(BIN)/python -m benchmarks.costs --overwrite
	$(BIN)/python tools/book.py execute notebooks/08_costs.ipynb

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q --no-compile -c constraints.txt -e ".[book,test]"
	touch $@
