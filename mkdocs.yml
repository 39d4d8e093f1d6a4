site_name: wordgraft
site_description: Improve existing word, text and item vectors, offline.
strict: true
# Links such as page.html work when the site is opened from disk.
use_directory_urls: false

theme:
  name: readthedocs
  # highlight.js would load from a CDN. Pygments highlights the code when the site is built.
  highlightjs: false
  navigation_depth: 3
extra_css: [site.css]

nav:
  - Home: index.md
  - Walk-throughs:
      - Word vectors: walkthroughs/words.md
      - A search model: walkthroughs/sentences.md
      - Item vectors: walkthroughs/items.md
      - A study: walkthroughs/study.md
  - Before you switch:
      - Where enriching loses: limits.md
      - Licences: licences.md
  - Enriching:
      - The default recipe: methods.md
      - The sentence recipe: sentences.md
      - Other languages: languages.md
      - Your own words: own-words.md
      - Your own sources: own-sources.md
      - Photos: images.md
      - Knowledge graphs: graph.md
      - The papers' methods: papers.md
  - Measuring:
      - Evaluation: evaluation.md
      - The report: report.md
      - Results: results.md
      - Performance: performance.md
      - Reproducing the figures: benchmarks.md
  - Reference:
      - Command line: cli.md
      - Python guide: python.md
      - API reference: reference.md
      - Vector files: formats.md
      - Tables: tables.md
      - Other libraries: interop.md
      - Grafts: grafts.md

# In strict mode, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: "#"
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options:
              # The types of fit's keywords are in a TypedDict, which the parser does not read.
              warn_missing_types: false
            docstring_section_style: list
            filters:
              - "!^_"
              # Methods that only other packages of wordgraft call.
              - "!^(clear_word_tables|hash_keys|iter_packed_blocks|make_missing_key_error)$"
            heading_level: 3
            inherited_members: true
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
