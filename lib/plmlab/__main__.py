from plmlab.cli import main

main()
