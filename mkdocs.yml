site_name: regressax
theme: readthedocs
nav:
  - index.md
  - factorial.md
  - within-subjects.md
  - vowels.md
  - accuracy.md
  - bayes-factors.md
  - planning.md
  - from-r.md
  - formulas.md
  - codings.md
  - least-squares.md
  - anova.md
  - correlation.md
  - mixed.md
  - families.md
  - meta-analysis.md
  - bayesian.md
  - effects.md
  - paper.md
  - refits.md
  - dask.md
  - saving.md
  - performance.md
  - limits.md
  - methods.md
  - sampler.md
  - extending.md
  - api.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
