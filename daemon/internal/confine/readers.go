package confine

import (
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// Readers says who may read results besides the service's user. The zero value is no one.
type Readers struct {
	group string
	id    int
}

// Restrict makes all that this process creates from now on unreadable to
// others, but for a group if one is named.
func Restrict(group string) (Readers, error) {
	if group == "" {
		syscall.Umask(0o077)
		return Readers{}, nil
	}
	id, err := strconv.Atoi(group)
	if err != nil {
		// Without cgo only /etc/group is read.
		found, err := user.LookupGroup(group)
		if err != nil {
			return Readers{}, fmt.Errorf("%w; give a group from LDAP by its number", err)
		}
		if id, err = strconv.Atoi(found.Gid); err != nil {
			return Readers{}, err
		}
	}
	syscall.Umask(0o027)
	return Readers{group, id}, nil
}

// Prepare makes a folder if it is missing, and has all that is put in it belong to the group.
func (r Readers) Prepare(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil || r.group == "" {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if int(info.Sys().(*syscall.Stat_t).Gid) == r.id && info.Mode()&fs.ModeSetgid != 0 {
		return nil
	}
	if err = os.Chown(dir, -1, r.id); err == nil {
		err = os.Chmod(dir, info.Mode()|fs.ModeSetgid|0o050)
	}
	if err != nil {
		return fmt.Errorf("%w; the service's user must own the folder and belong to the group %s", err, r.group)
	}
	return nil
}
