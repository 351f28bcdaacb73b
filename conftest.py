pytest_plugins = ["pytester", "tests.support.demo_fixtures"]
