PYTHON ?= python3
NYU ?= ../shared/data/nyu-v2
BIN := .venv/bin
# Training is quicker when freed memory and prepared convolutions are kept for reuse.
TRAIN := MALLOC_TRIM_THRESHOLD_=4000000000 MALLOC_MMAP_THRESHOLD_=4000000000 \
	ONEDNN_PRIMITIVE_CACHE_CAPACITY=20000 LRU_CACHE_CAPACITY=20000 OMP_NUM_THREADS=1
ON_NYU := -m spikedepth train $(NYU)/train --protocol nyu

.PHONY: demo test test-lowest benchmark graphs weights

demo: .venv/installed
	$(BIN)/spikedepth demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q

# The tests again, in an environment of their own, with the lowest version that pyproject.toml allows of each package.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/pip install --quiet uv
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest --resolution lowest-direct -e ".[dev]" $(LOWEST)
	.venv-lowest/bin/pytest -q

graphs: .venv/installed
	$(BIN)/python scripts/make_graphs.py

benchmark: .venv/installed
	$(BIN)/python benchmarks/speed.py

weights: .venv/installed
	$(BIN)/spikedepth simulate --layout stills --count 4000 -o runs/scenes
	$(TRAIN) $(BIN)/torchrun --nproc-per-node 2 $(ON_NYU) --recipe base --extra runs/scenes -o runs/base
	$(TRAIN) $(BIN)/python $(ON_NYU) --recipe tiny --teacher runs/base --extra runs/scenes -o runs/tiny-start
	$(TRAIN) $(BIN)/python $(ON_NYU) --recipe tiny-refine --from runs/tiny-start --teacher runs/base --extra runs/scenes -o runs/tiny
	$(TRAIN) $(BIN)/python $(ON_NYU) --recipe nrf -o runs/nrf
	for name in base tiny nrf; do cp runs/$$name/model.safetensors src/spikedepth/weights/$$name.safetensors; done

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@
