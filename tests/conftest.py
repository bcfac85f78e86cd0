def pytest_addoption(parser):
    parser.addoption("--refresh", action="store_true", help="rewrite the expected texts of golden-file tests")
