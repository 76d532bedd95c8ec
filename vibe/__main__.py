from vibe.main import main

main()
