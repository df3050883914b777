PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: book read lab paper test unit site chapters browse lint benchmark student figures

book: $(READY)  ## execute every chapter, and render the site into _build/html
	$(BIN)/python tools/book.py build

read: $(READY)  ## serve the rendered site, since search and downloads do not work from files
	$(BIN)/python -m http.server --bind 127.0.0.1 --directory _build/html $(or $(PORT),8000)

lab: $(READY)  ## open the chapters in JupyterLab
	$(BIN)/jupyter-lab notebooks $(ARGS)

test: unit site chapters

unit: $(READY)  ## the unit tests
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

site: $(READY)  ## render the site strictly, from the stored outputs
	$(BIN)/python tools/book.py render

chapters: $(READY)  ## run every chapter once, as a test
	$(BIN)/python tools/book.py check

browse: site  ## check every page in Chromium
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
	$(BIN)/python -m pip install -q --no-compile -c constraints.txt -e ".[book,test,browser]"
	touch $@
