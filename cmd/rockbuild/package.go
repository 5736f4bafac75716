package main

import (
	"context"
	"fmt"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/orchestrator"
	"rockbuild/orchestrator/ship"
)

func (a *app) packageCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "package [NAME...]",
		Short: "Build recipes, and pack their dists as reproducible archives with an SBOM",
		Long: `Writes NAME_COMPONENT_FAMILY.tar.zst, with checksums, for the recipes and their runtime dependencies.
The folder artifacts of the build directory then holds these, and none of an earlier command's.`,
		Example:           "  rockbuild package hiprand --gpu-targets gfx103X-all --build-type RelWithDebInfo",
		ValidArgsFunction: a.completeRecipes,
		RunE:              func(command *cobra.Command, names []string) error { return a.pack(command.Context(), names) },
	}
}

func (a *app) pack(ctx context.Context, names []string) error {
	graph, err := a.resolve(names)
	if err != nil {
		return err
	}
	var shipment ship.Shipment
	err = a.withOutput(func(options orchestrator.Options) (err error) {
		shipment, err = orchestrator.Package(ctx, graph, a.machine, options, a.file.Family)
		return err
	})
	if err != nil {
		return err
	}
	dir := a.buildDir.Artifacts()
	var rows [][]string
	var lines []map[string]any
	for _, archive := range shipment.Archives {
		rows = append(rows, []string{archive.Name, humanize.Bytes(uint64(archive.Size)), map[bool]string{true: "written", false: "up to date"}[archive.Written]})
		lines = append(lines, map[string]any{
			"kind": "artifact", "node": archive.Package.Name, "component": archive.Component, "path": dir + "/" + archive.Name,
			"sha256": archive.Digest, "size": archive.Size, "written": archive.Written,
		})
	}
	for _, name := range shipment.SBOMs {
		rows, lines = append(rows, []string{name}), append(lines, map[string]any{"kind": "sbom", "path": dir + "/" + name})
	}
	if !a.flags.json {
		output.Table(os.Stdout, rows)
		fmt.Println("artifacts:", dir)
		return nil
	}
	for _, line := range lines {
		_ = output.JSON(os.Stdout, line, "")
	}
	return nil
}
