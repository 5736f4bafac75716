// Package budget shares one allowance of processes and memory among all the
// compiles, links and other commands of a run, whichever build system starts them.
//
// A client connects to the server's socket, sends a request and waits for the
// answer. It holds its slot until the connection closes, so a killed process leaks none.
package budget

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
)

// Variable is the environment variable that leads a client to the server: PRIORITY:SOCKET.
const Variable = "ROCKBUILD_BUDGET"

// A Request describes the process that a client wants to start.
type Request struct {
	Key    string // names the work in the history of peak memory; empty if it has none
	Memory int64  // the estimate in bytes for work with no history; zero if there is none
	Jobs   int    // how many processes it could use; it is given at least one
	Alone  bool   // nothing else may run beside it
	Spare  bool   // it is served only when nobody else waits
}

type message struct {
	Request
	Priority int64
}

// A Slot is the permission to run.
type Slot struct {
	Jobs int // how many processes may run at once
	conn net.Conn
}

// Acquire waits for a slot from the server that the environment names. With no
// server to ask, the slot is given at once. The only error is that of ctx.
func Acquire(ctx context.Context, request Request) (Slot, error) {
	unlimited := Slot{Jobs: max(request.Jobs, 1)}
	text, socket, found := strings.Cut(os.Getenv(Variable), ":")
	if !found {
		return unlimited, ctx.Err()
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return unlimited, ctx.Err()
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	priority, _ := strconv.ParseInt(text, 10, 64)
	slot := Slot{conn: conn}
	if sameUser(conn) && json.NewEncoder(conn).Encode(message{request, priority}) == nil {
		if _, err := fmt.Fscanln(conn, &slot.Jobs); err == nil && ctx.Err() == nil {
			return slot, nil
		}
	}
	_ = conn.Close()
	return unlimited, ctx.Err()
}

// Release frees the slot. A positive peak, in bytes, goes into the history.
func (s Slot) Release(peak int64) {
	if s.conn != nil {
		_, _ = fmt.Fprintln(s.conn, peak)
		_ = s.conn.Close()
	}
}
