<!-- The image's S3 connector, with its SDK. Its version must be that of Spark's Hadoop. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>line-spark</groupId>
  <artifactId>image-jars</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-aws</artifactId>
      <version>3.5.0</version>
    </dependency>
  </dependencies>
</project>
