site_name: sensebase
strict: true
theme:
  name: readthedocs
  # Highlighting would load a script from the network.
  highlightjs: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Home: index.md
  - tutorial.md
  - concepts.md
  - Guides:
      - guides/tag-text.md
      - guides/run-a-service.md
      - guides/draft-an-entry.md
      - guides/study-change.md
      - guides/compare-models.md
      - guides/add-an-encoder.md
      - guides/compare-languages.md
      - guides/share-and-merge.md
      - guides/undo-and-upkeep.md
      - guides/share-by-url.md
      - guides/run-on-a-cluster.md
      - guides/use-the-explorer.md
      - guides/sql-cookbook.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/sql.md
      - reference/file-formats.md
      - reference/downloads.md
      - reference/adding-text.md
      - reference/models.md
      - reference/disambiguation.md
      - reference/gloss-method.md
      - reference/sense-space.md
      - reference/induction.md
      - reference/change.md
      - reference/search.md
      - reference/geometry.md
      - reference/scores.md
      - reference/similarity.md
      - reference/store.md
  - Results:
      - results/disambiguation-accuracy.md
      - results/agreement-with-people.md
      - results/labelling-accuracy.md
      - results/speed.md
      - results/tripodi-2021.md
      - results/singh-2019.md
  - For contributors:
      - contributing.md
