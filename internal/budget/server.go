package budget

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A Server hands out slots.
type Server struct {
	listener *net.UnixListener
	handlers sync.WaitGroup

	mu      sync.Mutex
	queue   queue
	history *history
	conns   map[*net.UnixConn]struct{} // nil once closed
}

// Listen starts a server that keeps its history of peak memory in the file at
// historyPath, if that is not empty. Its socket is abstract: it has no file to
// leave behind, and no path that could be too long.
func Listen(limits Limits, historyPath string) (*Server, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: "@rockbuild-" + rand.Text()})
	if err != nil {
		return nil, fmt.Errorf("the socket that shares out jobs: %w", err)
	}
	limits.Jobs = max(limits.Jobs, 1)
	s := &Server{
		listener: listener,
		queue:    queue{limits: limits, freeMemory: func() int64 { return freeMemory(os.DirFS("/")) }},
		history:  openHistory(historyPath),
		conns:    map[*net.UnixConn]struct{}{},
	}
	s.handlers.Go(s.accept)
	return s, nil
}

// Env returns the variables that lead a step's compiles here. A higher priority is served first.
func (s *Server) Env(priority int64) []string {
	return []string{fmt.Sprintf("%s=%d:%s", Variable, priority, s.listener.Addr())}
}

// Close stops the server and saves the history. Clients that still wait go ahead.
func (s *Server) Close() {
	_ = s.listener.Close()
	s.mu.Lock()
	for conn := range s.conns {
		_ = conn.CloseRead() // a peak that is already sent is still read
	}
	s.conns = nil
	s.mu.Unlock()
	s.handlers.Wait()
	s.history.save()
}

func (s *Server) accept() {
	for {
		conn, err := s.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, until some client is done
			time.Sleep(10 * time.Millisecond)
			continue
		}
		s.mu.Lock()
		if s.conns != nil && sameUser(conn) {
			s.conns[conn] = struct{}{}
			s.handlers.Go(func() { s.serve(conn) })
		} else {
			_ = conn.Close()
		}
		s.mu.Unlock()
	}
}

func (s *Server) serve(conn *net.UnixConn) {
	defer conn.Close()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, conn)
	}()
	var asked message
	if decoder := json.NewDecoder(conn); decoder.Decode(&asked) == nil {
		release := s.Take(asked.Request, asked.Priority, func(jobs int) { _, _ = fmt.Fprintln(conn, jobs) })
		var peak int64
		_ = decoder.Decode(&peak)
		release(peak)
	}
}

// Take asks for a slot from within this process, and calls grant once it has one. Release
// frees the slot, or withdraws the request. A positive peak, in bytes, goes into the history.
func (s *Server) Take(request Request, priority int64, grant func(jobs int)) (release func(peak int64)) {
	client := &claim{message: message{request, priority}, grant: grant}
	s.mu.Lock()
	defer s.mu.Unlock()
	if recorded := s.history.peak(client.Key); recorded > 0 {
		client.Memory, client.measured = recorded, true
	}
	s.queue.add(client)
	return func(peak int64) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.history.record(client.Key, peak)
		s.queue.remove(client)
	}
}

// sameUser reports whether the other end of conn runs as this user. An abstract socket has no permissions.
func sameUser(conn *net.UnixConn) (same bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			same = err == nil && int(peer.Uid) == os.Geteuid()
		})
	}
	return same
}
