PYTHON ?= python$(shell cat .python-version)
NYU ?= ../shared/data/nyu-v2
PHOTOS ?= ../shared/data/photos
FIRST_RELEASE := e8ecb5f
BIN := .venv/bin
# Training is quicker when freed memory and prepared convolutions are kept for reuse.
TRAIN := MALLOC_TRIM_THRESHOLD_=4000000000 MALLOC_MMAP_THRESHOLD_=4000000000 \
	ONEDNN_PRIMITIVE_CACHE_CAPACITY=20000 LRU_CACHE_CAPACITY=20000 \
	$(BIN)/spikedepth train $(NYU)/train --protocol nyu
ON_CPU := CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1
IN_PARALLEL := -q --numprocesses logical --maxprocesses 4 --dist loadfile
NEW_PARTS := --set focal_input=true --set scale_uncertainty=true
TEACHER := Intel/zoedepth-nyu-kitti
INDOORS = --extra runs/rooms --teacher runs/base --unlabelled $(PHOTOS)/interiors

.PHONY: demo test test-gpu test-lowest benchmark graphs weights

demo: .venv/installed
	$(BIN)/spikedepth demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(ON_CPU) $(BIN)/pytest $(IN_PARALLEL)

test-gpu: .venv/installed
	$(BIN)/pytest -q tests/test_gpu.py

test-lowest: .venv-lowest/installed
	$(ON_CPU) .venv-lowest/bin/pytest $(IN_PARALLEL)

graphs: .venv/installed
	$(BIN)/python scripts/make_graphs.py

benchmark: .venv/installed
	$(BIN)/python benchmarks/stream.py
	$(BIN)/python benchmarks/speed.py

weights: .venv/installed
	$(BIN)/spikedepth simulate --layout stills --count 4000 -o runs/scenes
	$(BIN)/spikedepth simulate --layout stills --count 4500 --seed 1 -o runs/more-scenes
	for name in base tiny; do \
		git show $(FIRST_RELEASE):src/spikedepth/weights/$$name.safetensors > runs/first-$$name.safetensors; done
	$(TRAIN) --recipe base --from runs/first-base.safetensors -o runs/base-early $(NEW_PARTS) --set upsampler_width=16 \
		--extra runs/scenes --teacher $(TEACHER) --unlabelled $(PHOTOS) --steps 3600 --set 'cells=[0.5,1]'
	$(TRAIN) --recipe base-refine --from runs/base-early -o runs/base \
		--extra runs/more-scenes --teacher $(TEACHER) --unlabelled $(PHOTOS)
	$(TRAIN) --recipe tiny-refine --from runs/first-tiny.safetensors -o runs/tiny-early $(NEW_PARTS) --set upsampler_width=8 \
		--extra runs/scenes --teacher runs/base-early --unlabelled $(PHOTOS) --steps 3000 --set seed=0
	$(TRAIN) --recipe tiny-refine --from runs/tiny-early -o runs/tiny \
		--extra runs/more-scenes --teacher runs/base-early --unlabelled $(PHOTOS)
	$(BIN)/spikedepth simulate --layout stills --count 3000 --scene room --size 144x192 --focal 155.7 -o runs/rooms
	for seed in 1 2; do \
		$(TRAIN) --recipe nrf-mixed --set seed=$$seed -o runs/nrf-$$seed $(INDOORS) || exit; done
	test -f runs/nrf-joined.safetensors || \
		$(BIN)/python scripts/join_forests.py runs/nrf-joined.safetensors runs/nrf-1 runs/nrf-2
	$(TRAIN) --recipe nrf-refine --from runs/nrf-joined.safetensors -o runs/nrf $(INDOORS)
	for name in base tiny nrf; do cp runs/$$name/model.safetensors src/spikedepth/weights/$$name.safetensors; done

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

# The lowest version that pyproject.toml allows of each package.
.venv-lowest/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	grep -v '^requires' pyproject.toml | grep -oE '[[:alnum:]_-]+>=[0-9.]+' | sed 's/>=/==/' > .venv-lowest/versions.txt
	.venv-lowest/bin/pip install --quiet -c .venv-lowest/versions.txt -e ".[dev]"
	touch $@
