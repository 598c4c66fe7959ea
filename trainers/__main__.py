from trainers.cli import main

main()
