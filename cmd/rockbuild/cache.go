package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/stage/cache"
)

func (a *app) cacheCommand() *cobra.Command {
	var all bool
	withLimit := func(work func(limit int64) error) func(*cobra.Command, []string) error {
		return func(*cobra.Command, []string) error {
			if err := a.open(); err != nil {
				return err
			}
			limit, err := parseSize("--cache-size", cmp.Or(a.settings.CacheSize, strconv.Itoa(cache.DefaultLimit)))
			if err != nil {
				return err
			} else if all {
				limit = 0
			}
			return work(limit)
		}
	}
	prune := &cobra.Command{
		Use: "prune", Short: "Evict the least recently used entries until the rest fit the limit",
		Example: "  rockbuild cache prune --cache-size 5GB", Args: cobra.NoArgs, RunE: withLimit(a.pruneCache),
	}
	prune.Flags().BoolVar(&all, "all", false, "evict everything")
	command := &cobra.Command{
		Use: "cache", Short: "Show, check or shrink the cache", Example: "  rockbuild cache stats",
		Args: cobra.NoArgs, RunE: withLimit(a.cacheStats),
	}
	command.AddCommand(prune, &cobra.Command{
		Use: "stats", Short: "Show what the cache holds", Example: "  rockbuild cache stats --json",
		Args: cobra.NoArgs, RunE: withLimit(a.cacheStats),
	}, &cobra.Command{
		Use: "verify", Short: "Check every stage, result and source archive, and remove the damaged ones", Example: "  rockbuild cache verify",
		Args: cobra.NoArgs, RunE: withLimit(func(int64) error { return a.verifyCache() }),
	})
	return command
}

type usage struct {
	Entries int   `json:"entries"`
	Bytes   int64 `json:"bytes"`
}

func (u usage) with(entry cache.Entry) usage { return usage{u.Entries + 1, u.Bytes + entry.Size} }

func usageOf(entries []cache.Entry) (sum usage) {
	for _, entry := range entries {
		sum = sum.with(entry)
	}
	return sum
}

func (u usage) entries() string { return english.Plural(u.Entries, "entry", "") }
func (u usage) size() string    { return humanize.Bytes(uint64(u.Bytes)) }

func (a *app) cacheStats(limit int64) error {
	sections, total := map[string]usage{cache.Stages: {}}, usage{}
	for _, entry := range a.machine.Cache.Entries() {
		sections[entry.Section], total = sections[entry.Section].with(entry), total.with(entry)
	}
	if a.flags.json {
		return printJSON(map[string]any{"dir": a.machine.Cache.Dir, "limit": limit, "total": total, "sections": sections})
	}
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		rows = append(rows, []string{name, sections[name].entries(), sections[name].size()})
	}
	fmt.Println(a.machine.Cache.Dir)
	output.Table(os.Stdout, append(rows, []string{"total", total.entries(), total.size() + " of " + humanize.Bytes(uint64(limit))}))
	return nil
}

func (a *app) pruneCache(limit int64) error {
	removed, held, err := a.machine.Cache.Prune(limit)
	evicted, inUse := usageOf(removed), usageOf(held)
	if a.flags.json {
		return cmp.Or(err, printJSON(map[string]usage{"evicted": evicted, "in_use": inUse}))
	}
	fmt.Printf("Evicted %s, %s\n", evicted.entries(), evicted.size())
	if inUse.Entries > 0 {
		fmt.Printf("Kept for running builds: %s, %s\n", inUse.entries(), inUse.size())
	}
	return err
}

func (a *app) verifyCache() error {
	checked, damaged, err := a.machine.Cache.Verify()
	if a.flags.json {
		_ = printJSON(map[string]any{"checked": checked, "damaged": append([]string{}, damaged...)})
	} else {
		for _, path := range damaged {
			fmt.Println("damaged, and removed:", path)
		}
		fmt.Printf("Checked %s: %d damaged\n", english.Plural(checked, "entry", ""), len(damaged))
	}
	if err == nil && len(damaged) > 0 {
		return errReported
	}
	return err
}
