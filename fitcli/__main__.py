from fitcli.cli.main import main

main()
