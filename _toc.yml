format: jb-book
root: book/welcome
parts:
  - caption: Start
    chapters:
      - file: notebooks/01_quickstart
        title: "1. A fair encoder in five minutes"
      - file: notebooks/02_what_leaks
        title: "2. Contrastive learning and what it leaks"
      - file: notebooks/03_clusters
        title: "3. Conditioning by clusters"
  - caption: The estimator
    chapters:
      - file: notebooks/04_kernel_density
        title: "4. From kernel density to attention"
      - file: notebooks/05_cclk
        title: "5. Checked against CCLK"
      - file: notebooks/06_attention
        title: "6. What the attention learns"
      - file: notebooks/06b_learning_to_attend
        title: "6b. Attention that learns what to attend to"
      - file: notebooks/07_sparse_fare
        title: "7. SparseFARE, step by step"
      - file: notebooks/08_costs
        title: "8. What it costs"
  - caption: Experiments
    chapters:
      - file: notebooks/09_colormnist
        title: "9. ColorMNIST"
      - file: notebooks/10_celeba
        title: "10. CelebA"
      - file: notebooks/11_partial_labels
        title: "11. Partial labels"
      - file: notebooks/12_without_demographics
        title: "12. Fairness without demographics"
      - file: notebooks/12b_does_reweighting_work
        title: "12b. Does reweighting work?"
  - caption: Use it
    chapters:
      - file: notebooks/13_auditing
        title: "13. Auditing a representation"
      - file: notebooks/14_your_own_data
        title: "14. Your own data"
      - file: notebooks/15_removing_what_is_there
        title: "15. Removing what is already there"
      - file: book/which_method
        title: "16. Which method, when"
      - file: book/teaching
  - caption: Reference
    chapters:
      - file: book/paper_and_book
      - file: book/glossary
      - file: book/notation
      - file: book/setup
      - file: book/running
      - file: book/reproducing
      - file: book/files
      - file: book/audit
      - file: book/fitting
      - file: book/api
      - file: book/contributing
      - file: book/bibliography
