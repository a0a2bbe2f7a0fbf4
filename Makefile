PYTHON ?= python3
BIN := .venv/bin
BIOME := npx --yes @biomejs/biome@2.6.9

.PHONY: install demo lint-page test

install: .venv/.installed

.venv/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@

demo: install
	$(BIN)/msnet demo

# The studio's JavaScript and CSS. Nothing else needs Node, so a machine without it skips this, except in CI.
lint-page:
ifneq ($(shell command -v npx)$(CI),)
	$(BIOME) check --error-on-warnings
else
	@echo "Skipped: linting the studio's page needs Node.js (npx)."
endif

test: install lint-page
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest
