# make train [DATA=...] [TEST=...] [REVIEWED=...] [CONFIG=...] [MODEL=...] [ARGS='--good gut']
# On Linux without a GPU, TORCH_INDEX=<PyTorch's CPU wheel index> saves a 3 GB download.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
DEV := .venv/.installed-dev
EXAMPLE := data/welds
MODEL ?= models/latest
STUDY ?= studies/ablation
INPUT ?= $(EXAMPLE)
OUT ?= predictions.csv
LOG ?= record

ifndef DATA
DATA := $(EXAMPLE)
CONFIG ?= configs/welds.yaml
NEEDS_DATA := $(EXAMPLE)/labels.csv
endif
SETTINGS := $(if $(CONFIG),--config "$(CONFIG)") $(ARGS)

.PHONY: train ablate predict review limits compare promote watch serve why clear ui test install bench peers example-elpv

train: $(INSTALLED) $(NEEDS_DATA)
	$(if $(NEEDS_DATA),@echo "No DATA= was given: training on the simulated example welds.")
	$(BIN)/faultwise train "$(DATA)" --out "$(MODEL)" $(if $(TEST),--test "$(TEST)") $(foreach file,$(REVIEWED),--reviewed "$(file)") $(SETTINGS)
	@echo "Or with make: make predict INPUT=NEW_FILES, make ui, make train DATA=YOUR_DATA"

ablate: $(INSTALLED) $(NEEDS_DATA)
	$(BIN)/faultwise ablate "$(DATA)" --out "$(STUDY)" $(SETTINGS)

predict: $(INSTALLED)
	$(BIN)/faultwise predict "$(MODEL)" "$(INPUT)" --out "$(OUT)" $(ARGS)

review: $(INSTALLED)
	$(BIN)/faultwise review "$(OUT)" $(ARGS)

limits: $(INSTALLED)
	$(BIN)/faultwise limits "$(MODEL)" $(ARGS)

compare: $(INSTALLED)
	$(if $(and $(OLD),$(TEST)),,$(error Name the model in use and labelled parts: make compare OLD=MODEL TEST=DATA))
	$(BIN)/faultwise compare "$(OLD)" "$(MODEL)" "$(TEST)" $(ARGS)

promote: $(INSTALLED)
	$(if $(ALIAS),,$(error Name the alias: make promote ALIAS=models:/welds@line))
	$(BIN)/faultwise promote "$(MODEL)" "$(ALIAS)"

watch: $(INSTALLED)
	$(if $(FOLDER),,$(error Name the folder where files land: make watch FOLDER=incoming))
	$(BIN)/faultwise watch "$(MODEL)" "$(FOLDER)" --log "$(LOG)" $(ARGS)

serve: $(INSTALLED)
	$(BIN)/faultwise serve "$(MODEL)" --log "$(LOG)" $(ARGS)

why: $(INSTALLED)
	$(if $(PART),,$(error Give a file name or serial number: make why PART=SN-0042))
	$(BIN)/faultwise why "$(PART)" --log "$(LOG)" $(ARGS)

clear: $(INSTALLED)
	$(BIN)/faultwise clear --log "$(LOG)"

ui: $(INSTALLED)
	$(BIN)/faultwise ui $(ARGS)

test: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist loadfile

# TASKS names folders that hold train.csv and test.csv. Without it, simulated ones are used.
# ARGS='--defects 0' trains on good parts alone, beside PatchCore.
bench: $(DEV)
	$(BIN)/python benchmarks/compare.py $(TASKS) $(ARGS)

# Real solar cells, under CC BY-NC-SA 4.0: not for commercial use.
example-elpv: $(INSTALLED)
	$(BIN)/pip install -q -c constraints.txt elpv-dataset
	$(BIN)/python benchmarks/elpv.py data/elpv $(ARGS)

install: $(DEV)

$(INSTALLED): pyproject.toml constraints.txt
	@echo "Installing into .venv. This happens once, and takes a few minutes, most of them for PyTorch."
	$(PYTHON) -m venv .venv
	$(if $(TORCH_INDEX),$(BIN)/pip install -c constraints.txt --index-url "$(TORCH_INDEX)" torch torchvision)
	$(BIN)/pip install -c constraints.txt -e ".[tdms]"
	touch $@

# Ray and the tools for development, which training does not need.
$(DEV): $(INSTALLED)
	$(BIN)/pip install -c constraints.txt -e ".[dev]"
	touch $@

peers: .venv-peers/.installed

.venv-peers/.installed: Makefile
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -c constraints.txt aeon anomalib torch torchvision
	touch $@

$(EXAMPLE)/labels.csv: | $(INSTALLED)
	@echo "Simulating the example welds. This happens once."
	$(BIN)/faultwise simulate --out $(EXAMPLE)
