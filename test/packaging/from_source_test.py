from consumer_case import SOURCE, ConsumerCase


class FromSourceTest(ConsumerCase):
    def test_from_a_git_url_without_tests_or_tools(self):
        commit = self.call("git", "-C", SOURCE, "rev-parse", "HEAD").strip()
        self.assert_consumer_works(
            f"-DLINNET_GIT_URL={SOURCE.as_uri()}", f"-DLINNET_GIT_TAG={commit}"
        )
        targets = self.call("ninja", "-C", "build", "-t", "targets", "all")
        self.assertNotRegex(targets, "linnet_command|_test|_benchmark")
