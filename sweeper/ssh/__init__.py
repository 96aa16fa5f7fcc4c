"""The only importer of fabric and paramiko: argv in, bytes out."""
