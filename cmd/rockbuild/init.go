package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"rockbuild"
	"rockbuild/cmd/rockbuild/output"
	"rockbuild/recipes"
	"rockbuild/recipes/draft"
)

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [FOLDER]",
		Short: "Write the first recipes.toml for a CMake project",
		Long: `Reads the project's CMake files, without running them, for its name, version, GPU language and packages.
It writes the file into the project's folder, and never over an existing one.`,
		Example: "  rockbuild init ~/src/sampler",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return a.writeFirstRecipe(cmp.Or(strings.Join(args, ""), "."))
		},
	}
}

func (a *app) writeFirstRecipe(dir string) error {
	catalogue, err := recipes.Load("", rockbuild.Catalogue)
	if err != nil {
		return err
	}
	text, name, err := draft.Recipe(absolute(dir), catalogue)
	if errors.Is(err, fs.ErrNotExist) {
		return usagef("%s has no CMakeLists.txt. Name the top folder of a CMake project", absolute(dir))
	} else if err != nil {
		return err
	}
	path := filepath.Join(dir, recipeFileName)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return usagef("%s exists already. Edit it, or move it away first", path)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path)
		return err
	}
	if a.flags.json {
		return printJSON(map[string]string{"path": absolute(path), "recipe": name})
	}
	next := "rockbuild run"
	if path != recipeFileName {
		next += " -f " + shellquote.Join(path)
	}
	fmt.Println(output.Text(fmt.Sprintf("%s\nWrote %s. Check it, then build with `%s`.", text, path, next)))
	return nil
}
