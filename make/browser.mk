TAGS += browser

.PHONY: test-browser

# The report's page, in Chromium.
test-browser:
	@scripts/need browser
	$(GO) test -trimpath -tags browser -run Browser ./orchestrator/report
